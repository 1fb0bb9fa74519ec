//! CSV manifests, as scripts, spreadsheets and Windows save them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use cfk_core::{Result, ensure, pixel_box};
use csv::{ReaderBuilder, StringRecord, StringRecordsIntoIter};

use super::benchmarks;
use super::names::{Role, canonical};
use super::pairing::is_frame_file;
use crate::cloud::named_axes;
use crate::content::{extension, invalid, on_line, parse_file, quote, text};
use crate::{Kind, Row, Split};

const INPUT_COLUMNS: [&str; 3] = ["color", "depth", "path"];
const OTHER_COLUMNS: [&str; 7] = ["mask", "x0", "y0", "label", "instance", "split", "group"];
const BOX_COLUMNS: [&str; 4] = ["left", "top", "width", "height"];
/// Names that stand for a column only where the header lacks that column.
const STAND_INS: [(&str, &str); 3] =
    [("image", "color"), ("class", "label"), ("category", "label")];
const SEPARATORS: [u8; 4] = *b",;\t|";
/// Rows in which to look for the header.
const PREAMBLE: usize = 30;

pub fn read(path: &Path, kind: Kind, notices: &mut Vec<String>) -> Result<Vec<Row>> {
    let folder = path.parent().unwrap_or(Path::new(""));
    parse_file(path, |bytes| {
        let text = text(bytes);
        let Some(header) = Header::find(&text) else {
            const CAUSE: &str =
                "it is not a manifest: it has no header with a column named color, depth or path";
            if kind == Kind::Sets {
                refuse!(Clouds: "{CAUSE}");
            }
            refuse!("{CAUSE}")
        };
        header.check(kind)?;
        let mut rows = Vec::new();
        for (index, record) in records(&text, header.separator).enumerate() {
            let record = record.map_err(invalid)?;
            let locate = |error| on_line(line_of(&record, &text))(error);
            check_quotes(&record, header.separator).map_err(locate)?;
            // Beside other cells, or as the name of a file, `# 2` is no comment.
            let is_comment = |cell: &str| cell.starts_with("# ") && !names_a_file(cell);
            let is_blank = |(at, cell)| clean(cell).is_empty() || at == 0 && is_comment(cell);
            if index > header.record && !record.iter().enumerate().all(is_blank) {
                rows.push(header.row(&record, folder, kind).map_err(locate)?);
            }
        }
        ensure!(!rows.is_empty(), Input, "it has a header and no rows");
        check_labels(&rows)?;
        let unknown: Vec<_> =
            header.names.iter().filter(|name| !name.is_empty() && !is_known(name)).collect();
        if !unknown.is_empty() {
            notices.push(format!("{}: the columns {unknown:?} are not used", path.display()));
        }
        Ok(rows)
    })
}

pub fn has_header(text: &str) -> bool {
    let first = |separator| records(text, separator).take(PREAMBLE).map_while(Result::ok);
    // A table of points may have a column named color too, and a manifest x, y and height.
    let has_axes = |separator| {
        first(separator).any(|cells| named_axes(&Vec::from_iter(cells.iter().map(clean))).is_some())
    };
    let names_images = |header: &Header| {
        let mut rows = first(header.separator).skip(header.record + 1);
        rows.any(|cells| cells.iter().any(|cell| is_frame_file(Path::new(clean(cell)))))
    };
    Header::find(text).is_some_and(|header| {
        header.has("path") || names_images(&header) || !SEPARATORS.into_iter().any(has_axes)
    })
}

struct Header {
    separator: u8,
    /// Its place among the file's records.
    record: usize,
    names: Vec<String>,
}

impl Header {
    /// Of the first rows under each separator, the one that names the most known columns.
    fn find(text: &str) -> Option<Self> {
        let candidates =
            SEPARATORS.into_iter().flat_map(|separator| {
                records(text, separator).take(PREAMBLE).map_while(Result::ok).enumerate().map(
                    move |(record, cells)| Self { separator, record, names: column_names(&cells) },
                )
            });
        let known = |header: &Self| header.names.iter().filter(|name| is_known(name)).count();
        candidates
            .filter(|header| INPUT_COLUMNS.iter().any(|name| header.has(name)))
            .min_by_key(|header| Reverse(known(header)))
    }

    fn has(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }

    fn check(&self, kind: Kind) -> Result<()> {
        let mut seen = BTreeSet::new();
        if let Some(name) = self.names.iter().find(|name| is_known(name) && !seen.insert(*name)) {
            refuse!("it has two columns for {name}");
        }
        match kind {
            Kind::Frames if !self.has("color") && !self.has("depth") => {
                refuse!(Method: "it has no color or depth column")
            }
            Kind::Sets if !self.has("path") => refuse!("it has no path column to name the sets"),
            Kind::Clouds if !self.has("path") && !self.has("depth") => {
                refuse!("it has no path or depth column to name the clouds")
            }
            _ => Ok(()),
        }
    }

    fn row(&self, record: &StringRecord, folder: &Path, kind: Kind) -> Result<Row> {
        self.check_cells(record)?;
        let cell = |name: &str| {
            let at = self.names.iter().position(|known| known == name)?;
            record.get(at).map(clean).filter(|cell| !cell.is_empty())
        };
        let file = |name| cell(name).map(|cell| folder.join(cell.replace('\\', "/")));
        let corner = pixels(["x0", "y0"], cell)?.map(|corner| corner.map(|offset| offset as f32));
        let edges = pixels(BOX_COLUMNS, cell)?;
        let split = |cell| {
            Split::named(cell).ok_or_else(|| {
                invalid(format_args!("the split is {}, not train or test", quote(cell)))
            })
        };
        let row = Row {
            color: file("color").filter(|_| kind == Kind::Frames || edges.is_some()),
            depth: file("depth").filter(|_| kind != Kind::Sets),
            mask: file("mask"),
            corner,
            path: file("path").filter(|_| kind != Kind::Frames),
            label: cell("label").map(canonical),
            instance: cell("instance").map(canonical),
            group: cell("group").map(canonical),
            split: cell("split").map(split).transpose()?,
            ..Row::default()
        };
        ensure!(
            row.color.is_some() || row.depth.is_some() || row.path.is_some(),
            Input,
            "it names no input file"
        );
        ensure!(edges.is_none() || row.path.is_none(), Input, "a set or a cloud takes no box");
        let row = benchmarks::number(row).named_after_first_file();
        match edges {
            Some(edges) => Ok(row.boxed(pixel_box(edges)?)),
            None => Ok(row),
        }
    }

    /// A cell too many or too few would shift values into the wrong columns.
    fn check_cells(&self, record: &StringRecord) -> Result<()> {
        let (found, width) = (record.len(), self.names.len());
        let fits = record.iter().skip(width).all(|cell| clean(cell).is_empty())
            && !self.names.iter().skip(found).any(|name| is_known(name));
        ensure!(fits, Input, "it has {found} cells, and the header has {width}");
        for (name, cell) in self.names.iter().zip(record).filter(|(name, _)| is_known(name)) {
            let is_plain = !clean(cell).contains(char::is_control);
            ensure!(
                is_plain,
                Input,
                "the {name} {} holds a line break or a control code; is a quote left open?",
                quote(cell)
            );
            let is_decoded = !cell.contains(char::REPLACEMENT_CHARACTER);
            ensure!(
                is_decoded,
                Input,
                "the {name} {} is not UTF-8; save the file as CSV UTF-8",
                quote(cell)
            );
        }
        Ok(())
    }
}

/// A quote that is left open, in any column, takes the rows after it into its cell.
fn check_quotes(record: &StringRecord, separator: u8) -> Result<()> {
    let holds_rows = |cell: &&str| {
        cell.contains(['\r', '\n']) && cell.split([separator.into(), '\r', '\n']).any(names_a_file)
    };
    match record.iter().find(holds_rows) {
        Some(cell) => {
            refuse!("the cell {} runs over other rows; is a quote left open?", quote(cell))
        }
        None => Ok(()),
    }
}

fn names_a_file(text: &str) -> bool {
    let extension = extension(Path::new(text.trim_matches([' ', '"'])));
    extension.starts_with(char::is_alphabetic) && extension.chars().all(char::is_alphanumeric)
}

/// The line where a record starts. Its own position lies before any line ends that precede it.
fn line_of(record: &StringRecord, text: &str) -> usize {
    let offset = record.position().map_or(0, |position| position.byte() as usize);
    let rest = text.get(offset..).unwrap_or_default().trim_start_matches(['\r', '\n']);
    let end = if text.contains('\n') { '\n' } else { '\r' };
    1 + text[..text.len() - rest.len()].matches(end).count()
}

/// The numbers in columns that go together, unless all are empty.
fn pixels<'a, const N: usize>(
    names: [&'static str; N],
    cell: impl Fn(&'static str) -> Option<&'a str>,
) -> Result<Option<[f64; N]>> {
    let cells: Vec<_> = names.into_iter().filter_map(cell).collect();
    if cells.is_empty() {
        return Ok(None);
    }
    let count = ["one", "two", "three", "four"][cells.len() - 1];
    ensure!(cells.len() == N, Input, "it has only {count} of {}", names.join(" and "));
    let may_be_thousands =
        |cell: &str| matches!(cell.as_bytes(), [b'1'..=b'9', b'.' | b',', _, _, _]);
    let has_decimals =
        |mark| cells.iter().any(|cell| cell.contains(mark) && !may_be_thousands(cell));
    let mut numbers = [0.0; N];
    for ((number, name), cell) in numbers.iter_mut().zip(names).zip(&cells) {
        ensure!(
            !may_be_thousands(cell) || has_decimals(char::from(cell.as_bytes()[1])),
            Input,
            "{} could be thousands or decimals; write plain pixels",
            quote(cell)
        );
        *number = match cell.replace(',', ".").parse::<f64>() {
            Ok(position) if (position as f32).is_finite() => position,
            _ => refuse!("{} is not a pixel position for {name}", quote(cell)),
        };
    }
    Ok(Some(numbers))
}

fn records(text: &str, separator: u8) -> StringRecordsIntoIter<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    builder.from_reader(text.as_bytes()).into_records()
}

/// After a space, quotes reach here unparsed.
fn clean(cell: &str) -> &str {
    let inner = cell.trim();
    let unquoted = inner.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    unquoted.filter(|_| cell.starts_with(' ')).unwrap_or(inner)
}

fn column_names(cells: &StringRecord) -> Vec<String> {
    let names: Vec<_> = cells.iter().map(column_name).collect();
    let has_boxes = names.iter().any(|name| BOX_COLUMNS[..2].contains(&name.as_str()));
    let resolve = |name: &String| {
        if !has_boxes && BOX_COLUMNS.contains(&name.as_str()) {
            return format!("{name} without left and top");
        }
        let stand_in = STAND_INS
            .iter()
            .find(|(alias, column)| name == alias && !names.iter().any(|name| name == column));
        stand_in.map_or_else(|| name.clone(), |(_, column)| (*column).into())
    };
    names.iter().map(resolve).collect()
}

/// `Color Path`, `Colour Image` and `rgb_file` all name the column `color`.
fn column_name(cell: &str) -> String {
    let name = clean(cell).to_lowercase().replace([' ', '_', '-'], "");
    let bare = ["path", "filename", "file"].iter().find_map(|suffix| name.strip_suffix(suffix));
    match bare.unwrap_or(&name) {
        "" | "file" if !name.is_empty() => "path".into(),
        "image" | "img" => "image".into(),
        "weights" => "mask".into(),
        known if is_known(known) => known.into(),
        other => match Role::of_word(other) {
            Some(role) => ["color", "depth", "mask"][role as usize].into(),
            None => clean(cell).to_lowercase(),
        },
    }
}

fn is_known(name: &str) -> bool {
    [&INPUT_COLUMNS[..], &OTHER_COLUMNS, &BOX_COLUMNS].iter().any(|names| names.contains(&name))
}

/// Spreadsheets capitalise words as they are typed, which would split a class in two. Single
/// letters are spared, as classes of characters do differ by case.
fn check_labels(rows: &[Row]) -> Result<()> {
    let mut spellings = BTreeMap::new();
    for label in
        rows.iter().filter_map(|row| row.label.as_ref()).filter(|label| label.chars().count() > 1)
    {
        let first = *spellings.entry(label.to_lowercase()).or_insert(label);
        ensure!(
            first == label,
            Input,
            "the labels {first:?} and {label:?} differ only in letter case; spell them alike"
        );
    }
    Ok(())
}
