//! Numbers as binary files store them.

use cfk_core::Result;
use half::f16;

/// A stored number's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    /// NumPy's letter: `i`, `u` or `f`.
    class: char,
    pub size: usize,
    big_endian: bool,
}

/// Evaluates `$body` with `$decode` bound to a function from the bytes of one `$scalar` to f64.
macro_rules! with_decoder {
    ($scalar:expr, |$decode:ident| $body:expr) => {
        with_decoder!($scalar, $decode, $body;
            'i' 1 i8, 'i' 2 i16, 'i' 4 i32, 'i' 8 i64, 'u' 1 u8, 'u' 2 u16, 'u' 4 u32, 'u' 8 u64,
            'f' 2 Half, 'f' 4 f32, 'f' 8 f64)
    };
    ($scalar:expr, $decode:ident, $body:expr; $($class:literal $size:literal $type:ty),+) => {
        match ($scalar.class, $scalar.size, $scalar.big_endian) {
            $(($class, $size, false) => {
                let $decode = |bytes: &[u8; $size]| <$type>::from_le_bytes(*bytes) as f64;
                $body
            }
            ($class, $size, true) => {
                let $decode = |bytes: &[u8; $size]| <$type>::from_be_bytes(*bytes) as f64;
                $body
            })+
            _ => unreachable!("the constructor admits no other type"),
        }
    };
}

impl Scalar {
    pub const F32: Self = Self { class: 'f', size: 4, big_endian: false };
    pub const F64: Self = Self { class: 'f', size: 8, big_endian: false };
    pub const U32: Self = Self { class: 'u', size: 4, big_endian: false };
    pub const I32: Self = Self { class: 'i', size: 4, big_endian: false };

    pub fn new(class: char, size: usize, big_endian: bool) -> Result<Self> {
        match (class, size) {
            ('i' | 'u', 1 | 2 | 4 | 8) | ('f', 2 | 4 | 8) => Ok(Self { class, size, big_endian }),
            _ => {
                refuse!("values of type {class}{size} are not integers or floats that can be read")
            }
        }
    }

    pub fn is_float(self) -> bool {
        self.class == 'f'
    }

    /// The number that starts `bytes`, or NaN if they are too few.
    #[inline]
    pub fn first(self, bytes: &[u8]) -> f64 {
        with_decoder!(self, |decode| bytes.first_chunk().map_or(f64::NAN, decode))
    }

    /// All the numbers in `bytes`, each passed through `convert`.
    pub fn all<T>(self, bytes: &[u8], convert: impl Fn(f64) -> T) -> Vec<T> {
        with_decoder!(self, |decode| bytes.as_chunks().0.iter().map(decode).map(convert).collect())
    }
}

/// Gives float16 the constructors that the macro uses.
struct Half;

impl Half {
    fn from_le_bytes(bytes: [u8; 2]) -> f32 {
        f16::from_le_bytes(bytes).to_f32()
    }

    fn from_be_bytes(bytes: [u8; 2]) -> f32 {
        f16::from_be_bytes(bytes).to_f32()
    }
}

/// Where one coordinate of every point lies in a run of bytes.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub scalar: Scalar,
    pub start: usize,
    pub stride: usize,
}

impl Column {
    /// Three coordinates that start each record of `stride` bytes.
    pub fn leading(scalar: Scalar, stride: usize) -> [Self; 3] {
        [0, 1, 2].map(|axis| Self { scalar, start: axis * scalar.size, stride })
    }
}

/// The first `count` points, which `bytes` has been checked to hold.
pub fn gather_points<const N: usize>(
    bytes: &[u8],
    columns: [Column; N],
    count: usize,
) -> Vec<[f64; N]> {
    let value =
        |at, column: Column| column.scalar.first(&bytes[column.start + at * column.stride..]);
    (0..count).map(|at| columns.map(|column| value(at, column))).collect()
}

/// The little-endian unsigned integer of `size` bytes at `offset` in a header.
pub fn unsigned_at(bytes: &[u8], offset: usize, size: usize) -> Result<usize> {
    let Some(field) = bytes.get(offset..).and_then(|rest| rest.get(..size)) else {
        refuse!("the file is cut short: it ends before byte {}", offset.saturating_add(size))
    };
    Ok(field
        .iter()
        .rev()
        .fold(0, |value: usize, &byte| value.saturating_mul(256) | usize::from(byte)))
}
