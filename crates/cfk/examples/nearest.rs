//! Finds each frame's nearest neighbour among the others.

mod toy;

use cfk::{Encoder, Result};

fn main() -> Result<()> {
    let rows = toy::OBJECTS.rows();
    for (row, nearest) in rows.iter().zip(nearest_neighbours()?) {
        println!("{} is most like {}", row.name, rows[nearest].name);
    }
    Ok(())
}

fn nearest_neighbours() -> Result<Vec<usize>> {
    let frames: Vec<_> = (0..toy::OBJECTS.frames).map(|index| toy::OBJECTS.frame(index)).collect();
    let vectors = Encoder::new(&toy::model()?)?.encode_batch(&frames)?;
    // All vectors have the same length, so the greatest dot product is the least distance.
    let mut likeness = vectors.dot(&vectors.t());
    likeness.diag_mut().fill(f32::NEG_INFINITY);
    let nearest = likeness.rows().into_iter().filter_map(|likeness| {
        (0..frames.len()).max_by(|&a, &b| likeness[a].total_cmp(&likeness[b]))
    });
    Ok(nearest.collect())
}

#[test]
fn most_neighbours_are_of_the_same_category() {
    let rows = toy::OBJECTS.rows();
    let pairs = rows.iter().zip(nearest_neighbours().unwrap());
    assert!(pairs.filter(|&(row, nearest)| row.label == rows[nearest].label).count() >= 40);
}
