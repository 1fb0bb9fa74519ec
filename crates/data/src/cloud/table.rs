//! Tables of points in text: XYZ, PTS and CSV, as scanners, scripts and spreadsheets save them.

use cfk_core::{Result, ensure};

use super::header::{MAX_COLUMNS, ensure_point_count};
use crate::content::{invalid, on_line, quote};

/// A space stands for any run of blanks.
const SEPARATORS: [char; 5] = [';', '\t', '|', ',', ' '];
const AXIS_NAMES: [&[&str]; 3] =
    [&["x", "easting", "east"], &["y", "northing", "north"], &["z", "elevation", "height"]];

/// Whether `head`, the start of a file, is the start of a table of points.
pub fn looks_like_points(head: &str) -> bool {
    Layout::find(head).is_ok()
}

pub fn parse(text: &str) -> Result<Vec<[f64; 3]>> {
    let layout = Layout::find(text)?;
    ensure!(
        layout.has_header || layout.width <= MAX_COLUMNS,
        Input,
        "it has {} columns and no header, so it could be a matrix, such as a depth image; \
         name the columns x, y and z, or save depth as PNG, TIFF or NPY",
        layout.width
    );
    ensure_point_count(text.bytes().filter(|&byte| byte == b'\n').count())?;
    let (mut points, mut cells, mut marks) = (Vec::new(), Vec::new(), DecimalMarks::default());
    let mut claimed = layout.claimed;
    for (number, line) in lines(text).skip_while(|(number, _)| *number < layout.first_line) {
        if is_comment(line) {
            continue;
        }
        split(line, layout.separator, &mut cells);
        let counts_columns = || (0..).zip(&cells).all(|(at, cell)| *cell == at.to_string());
        ensure!(
            layout.has_header || claimed.is_some() || !points.is_empty() || !counts_columns(),
            Input,
            "line {number}: {} could be a point or pandas' column numbers; name the columns x, y and z",
            quote(line)
        );
        // A PTS file has a count before each of its scans.
        if let Some((sum, count)) = claimed.as_mut().zip(lone_count(&cells)) {
            *sum = sum.saturating_add(count);
            continue;
        }
        points.push(layout.point(&cells, &mut marks).map_err(on_line(number))?);
    }
    marks.check()?;
    let counts_rows = || {
        let first = points[0][0];
        (first == 0.0 || first == 1.0)
            && points.iter().zip(0..).all(|(point, at)| point[0] == first + f64::from(at))
    };
    ensure!(
        layout.has_header || layout.width == 3 || points.len() < 8 || !counts_rows(),
        Input,
        "its first column could be x or the rows' numbers; name the columns x, y and z"
    );
    let found = points.len();
    match claimed {
        Some(count) if count != found => refuse!("it claims {count} points, and it holds {found}"),
        _ => Ok(points),
    }
}

struct Layout {
    separator: char,
    axes: [usize; 3],
    /// Cells in the header, or else in the first point's line.
    width: usize,
    has_header: bool,
    first_line: usize,
    /// The count of points that a PTS file starts with.
    claimed: Option<usize>,
}

impl Layout {
    /// Reads past titles, a header and a row of units, to the first point.
    fn find(text: &str) -> Result<Self> {
        let (mut header, mut previous, mut cells) = (None::<Self>, "", Vec::new());
        let (mut claimed, mut damaged) = (None, None);
        for (first_line, line) in lines(text).take(200) {
            let is_comment = is_comment(line);
            for separator in SEPARATORS {
                let plain = Self {
                    separator,
                    axes: [0, 1, 2],
                    width: 0,
                    has_header: false,
                    first_line,
                    claimed,
                };
                split(line.trim_start_matches(['#', '/']), separator, &mut cells);
                // Between blanks, the unit in "x (m)" is not a column.
                cells.retain(|cell| separator != ' ' || !cell.starts_with(['(', '[']));
                if let Some(axes) = named_axes(&cells) {
                    // Whatever stands above the header is a title.
                    if header.is_none() && !is_comment {
                        (claimed, damaged) = (None, None);
                    }
                    header = Some(Self { axes, width: cells.len(), has_header: true, ..plain });
                    break;
                }
                let layout = match &header {
                    Some(header) => Self { separator, first_line, claimed, ..*header },
                    None => Self { width: cells.len(), ..plain },
                };
                let is_number =
                    |at: usize| cells.get(at).is_some_and(|cell| number(cell).is_some());
                if !is_comment && layout.axes.into_iter().all(is_number) {
                    damaged.map_or_else(|| layout.check_names(previous), Err)?;
                    return Ok(layout);
                }
            }
            // Passing over a damaged first point as if it were a title would lose it silently.
            let words = || line.split(SEPARATORS).filter(|word| !word.is_empty());
            let numbers = words().filter(|word| number(word.trim_matches('"')).is_some()).count();
            if damaged.is_none() && !is_comment && numbers >= 2 && 2 * numbers >= words().count() {
                damaged = Some(invalid(format_args!(
                    "line {first_line}: {} does not give three numbers for x, y and z",
                    quote(line)
                )));
            }
            claimed = claimed.or(lone_count(&words().collect::<Vec<_>>()));
            previous = if is_comment { previous } else { line };
        }
        Err(damaged.unwrap_or_else(|| invalid("it does not start with lines of x, y and z")))
    }

    /// Among more than three columns with other names, the first might be a number or a time.
    fn check_names(&self, previous_line: &str) -> Result<()> {
        let mut names = Vec::new();
        split(previous_line, self.separator, &mut names);
        let has_other_names = !self.has_header && self.width > 3 && names.len() == self.width;
        ensure!(
            !has_other_names,
            Input,
            "the header {} does not name columns x, y and z",
            quote(previous_line)
        );
        Ok(())
    }

    fn point(&self, cells: &[&str], marks: &mut DecimalMarks) -> Result<[f64; 3]> {
        // Between blanks, a missing value would shift the rest; elsewhere only an extra one does.
        let (found, width) = (cells.len(), self.width);
        let fits = if self.separator == ' ' { found == width } else { found <= width };
        ensure!(fits, Input, "it has {found} values, where {width} are expected");
        let [x, y, z] = self.axes.map(|at| {
            let cell = cells.get(at).copied().unwrap_or_default();
            marks.see(cell);
            match number(cell) {
                Some(value) => Ok(value),
                None if cell.is_empty() => refuse!("column {} is empty", at + 1),
                None => refuse!("{} in column {} is not a number", quote(cell), at + 1),
            }
        });
        Ok([x?, y?, z?])
    }
}

/// What the coordinates show of whether a comma marks decimals or thousands.
#[derive(Default)]
struct DecimalMarks {
    has_point: bool,
    has_decimal_comma: bool,
    first_with_comma: Option<String>,
}

impl DecimalMarks {
    fn see(&mut self, cell: &str) {
        self.has_point |= cell.contains('.');
        if let Some((whole, fraction)) = cell.trim_start_matches('-').split_once(',') {
            self.has_decimal_comma |=
                fraction.len() != 3 || whole.len() > 3 || whole.starts_with('0');
            self.first_with_comma.get_or_insert_with(|| quote(cell));
        }
    }

    fn check(self) -> Result<()> {
        match self.first_with_comma {
            Some(cell) if self.has_point || !self.has_decimal_comma => refuse!(
                "the comma in {cell} could mark decimals or thousands; \
                 save the file with decimal points and no thousands separators"
            ),
            _ => Ok(()),
        }
    }
}

/// The lines that hold more than separators, with their numbers. Leading tabs are empty cells.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let end = if text.contains('\n') { '\n' } else { '\r' };
    let is_filler =
        |letter: char| letter.is_whitespace() || matches!(letter, ';' | ',' | '|' | '"');
    (1..)
        .zip(text.split(end).map(|line| line.trim_matches([' ', '\r'])))
        .filter(move |(_, line)| !line.chars().all(is_filler))
}

fn split<'a>(line: &'a str, separator: char, cells: &mut Vec<&'a str>) {
    cells.clear();
    let clean = |cell: &'a str| cell.trim().trim_matches('"').trim();
    if separator == ' ' {
        return cells.extend(line.split_ascii_whitespace().map(clean));
    }
    let mut is_quoted = false;
    let ends_cell = |letter| {
        is_quoted ^= letter == '"';
        letter == separator && !is_quoted
    };
    cells.extend(line.split(ends_cell).map(clean));
}

/// A spreadsheet's `#N/A` or `#DIV/0!` is a damaged point, not a comment.
fn is_comment(line: &str) -> bool {
    let is_error = |cell: &str| cell.len() > 2 && cell.ends_with(['!', '?']) || cell == "#N/A";
    line.starts_with("//") || line.starts_with('#') && !line.split(SEPARATORS).take(1).any(is_error)
}

fn number(cell: &str) -> Option<f64> {
    let with_decimal_comma =
        || cell.replacen(',', ".", 1).parse().ok().filter(|_| !cell.ends_with(','));
    cell.parse().ok().or_else(with_decimal_comma)
}

fn lone_count(cells: &[&str]) -> Option<usize> {
    let (first, rest) = cells.split_first()?;
    rest.iter().all(|cell| cell.is_empty()).then(|| first.parse().ok())?
}

/// The columns that are named for the axes, with or without a unit: `X`, `x (m)`, `x_m`.
pub fn named_axes(cells: &[&str]) -> Option<[usize; 3]> {
    let [x, y, z] = AXIS_NAMES.map(|aliases| {
        aliases.iter().find_map(|alias| {
            let starts_with = |name: &&str| {
                name.split([' ', '(', '[', '_'])
                    .next()
                    .is_some_and(|word| word.eq_ignore_ascii_case(alias))
            };
            let exact = cells.iter().position(|name| name.eq_ignore_ascii_case(alias));
            // Of `x_normal` and `x_pos`, neither is known to be the position.
            let is_unique = |at: &usize| cells.iter().rposition(starts_with) == Some(*at);
            exact.or_else(|| cells.iter().position(starts_with).filter(is_unique))
        })
    });
    Some([x?, y?, z?])
}
