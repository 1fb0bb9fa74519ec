//! LZF, which PCL and h5py compress with: runs of literal bytes, and references to earlier output.

use cfk_core::{Result, ensure};

use crate::content::{ensure_memory, invalid};

/// Three bytes of input give at most 264 of output.
const RATIO: usize = 88;

pub fn decompress(mut input: &[u8], size: usize) -> Result<Vec<u8>> {
    ensure!(
        size / RATIO <= input.len(),
        Input,
        "it is cut short: it claims more data than it holds"
    );
    ensure_memory(size)?;
    let mut output = Vec::with_capacity(size);
    let mut expand = || {
        while let Some(&control) = input.split_off_first() {
            let (length, low) = (usize::from(control >> 5), usize::from(control & 31));
            if length == 0 {
                output.extend_from_slice(input.split_off(..=low)?);
                continue;
            }
            let extra = if length == 7 { usize::from(*input.split_off_first()?) } else { 0 };
            let distance = (low << 8 | usize::from(*input.split_off_first()?)) + 1;
            let start = output.len().checked_sub(distance).filter(|_| output.len() < size)?;
            // The source may overlap what is being written, so it is copied a byte at a time.
            for at in start..start + length + extra + 2 {
                output.push(output[at]);
            }
        }
        (output.len() == size).then_some(())
    };
    expand().ok_or_else(|| invalid("its compressed data is damaged"))?;
    Ok(output)
}
