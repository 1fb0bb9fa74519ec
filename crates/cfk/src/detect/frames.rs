//! The whole frames that rows are boxes of.

use std::collections::HashMap;

use cfk_core::Row;

/// One row for each distinct frame of `rows`, in order, without a box, a mask or a label.
pub fn whole_frames(rows: &[Row]) -> Vec<Row> {
    by_frame(rows).into_iter().map(|(frame, _)| frame).collect()
}

/// Each distinct frame, and the rows that are of it.
pub fn by_frame<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Vec<(Row, Vec<&'a Row>)> {
    let (mut frames, mut places) = (Vec::new(), HashMap::new());
    for row in rows {
        let whole = Row { bounds: None, mask: None, label: None, ..row.clone() };
        let whole = if row.bounds.is_some() { whole.named_after_first_file() } else { whole };
        let key = (whole.name.clone(), &row.color, &row.depth, row.item);
        let place = *places.entry(key).or_insert_with(|| {
            frames.push((whole, Vec::new()));
            frames.len() - 1
        });
        frames[place].1.push(row);
    }
    frames
}
