//! The kinds of TIFF that the image crate does not read: float, signed, palette, grey with alpha.

use std::io::Cursor;

use cfk_core::{Result, ensure};
use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer, Rgb};
use ndarray::Array3;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::PhotometricInterpretation::{self, BlackIsZero, RGBPalette, WhiteIsZero};
use tiff::tags::{ByteOrder, Tag};

use super::samples::{Purpose, Samples, ensure_size, undecodable};

/// The numbers of a depth image as stored, whatever their type.
pub fn decode_depth(bytes: &[u8]) -> Result<Samples> {
    ensure_one_page(bytes)?;
    let mut decoder = open(bytes)?;
    let mut samples = match interpretation(&mut decoder) {
        Some(RGBPalette) => refuse!("{}", super::samples::NO_DISTANCES),
        // The decoder would invert these, which is right only for a picture.
        Some(WhiteIsZero) => {
            decode_samples(&relabel_as_grey(bytes, &mut decoder, WhiteIsZero)?, Purpose::Depth)
        }
        _ => decode_samples(bytes, Purpose::Depth),
    }?;
    let no_data = decoder.get_tag_ascii_string(Tag::GdalNodata).ok();
    if let Some(hole) = no_data.and_then(|text| text.trim().parse::<f32>().ok()) {
        samples.values.mapv_inplace(|value| if value as f32 == hole { 0.0 } else { value });
    }
    Ok(samples)
}

/// Refuses a stack of images. Thumbnails, overviews and transparency masks are no pages.
pub fn ensure_one_page(bytes: &[u8]) -> Result<()> {
    const REDUCED_OR_MASK: u16 = 0b101;
    /// More than the levels of any pyramid.
    const MOST_EXTRAS: usize = 64;
    let mut decoder = open(bytes)?;
    let (width, height) = decoder.dimensions().map_err(undecodable)?;
    for _ in 0..MOST_EXTRAS {
        if !decoder.more_images() || decoder.next_image().is_err() {
            break;
        }
        let is_marked =
            tag(&mut decoder, Tag::NewSubfileType).is_some_and(|kind| kind & REDUCED_OR_MASK != 0);
        let is_smaller = decoder.dimensions().is_ok_and(|size| size.0 < width && size.1 < height);
        ensure!(
            is_marked || is_smaller,
            Input,
            "it is a TIFF of several pages; save each image as a file of its own"
        );
    }
    Ok(())
}

fn decode_samples(bytes: &[u8], purpose: Purpose) -> Result<Samples> {
    let mut decoder = open(bytes)?;
    let (width, height) = decoder.dimensions().map_err(undecodable)?;
    let (width, height) = (width as usize, height as usize);
    let color = decoder.colortype().map_err(undecodable)?;
    let (bits, channels) = (usize::from(color.bit_depth()), usize::from(color.num_samples()));
    ensure!(bits >= 8, Input, "{}", super::samples::NO_DISTANCES);
    ensure_size(width, height, 8 * channels, purpose)?;
    let orientation =
        tag(&mut decoder, Tag::Orientation).and_then(|value| Orientation::from_exif(value as u8));
    let decoded = decoder.read_image().map_err(undecodable)?;
    macro_rules! widen {
        ($($variant:ident)+) => {
            match decoded {
                DecodingResult::F16(values) => (true, values.into_iter().map(f64::from).collect()),
                DecodingResult::F32(values) => (true, values.into_iter().map(f64::from).collect()),
                DecodingResult::F64(values) => (true, values),
                $(DecodingResult::$variant(values) => (false, values.into_iter().map(|value| value as f64).collect()),)+
            }
        };
    }
    let (is_float, values) = widen!(U8 U16 U32 U64 I8 I16 I32 I64);
    let values = Array3::from_shape_vec((height, width, channels), values).map_err(undecodable)?;
    Ok(Samples {
        values,
        bits,
        is_float,
        orientation: orientation.unwrap_or(Orientation::NoTransforms),
    })
}

/// A palette image, or a grey one of floats or with alpha; `None` for any other.
pub fn decode_unusual_color(
    bytes: &[u8],
    purpose: Purpose,
) -> Result<Option<(DynamicImage, Orientation)>> {
    const FLOAT: u16 = 3;
    let mut decoder = open(bytes)?;
    let channels = tag(&mut decoder, Tag::SamplesPerPixel).unwrap_or(1);
    let (samples, palette) = if interpretation(&mut decoder) == Some(RGBPalette) {
        let palette = decoder.get_tag_u16_vec(Tag::ColorMap).map_err(undecodable)?;
        ensure!(palette.len() == 3 * 256, Input, "only palettes of 8 bits are read from TIFF");
        (
            decode_samples(&relabel_as_grey(bytes, &mut decoder, RGBPalette)?, purpose)?,
            Some(palette),
        )
    } else if channels == 2 || channels == 1 && tag(&mut decoder, Tag::SampleFormat) == Some(FLOAT)
    {
        (decode_samples(bytes, purpose)?, None)
    } else {
        return Ok(None);
    };
    let (height, width, _) = samples.values.dim();
    let white = if samples.is_float { 1.0 } else { (samples.bits as f64).exp2() - 1.0 };
    let image = ImageBuffer::from_fn(width as u32, height as u32, |x, y| {
        let value = samples.values[[y as usize, x as usize, 0]];
        // A palette lists all its reds, then its greens, then its blues.
        let shade = |channel: usize| match &palette {
            Some(palette) => {
                f32::from(palette[256 * channel + usize::from(value as u8)] >> 8) / 255.0
            }
            None => (value / white) as f32,
        };
        Rgb([0, 1, 2].map(shade))
    });
    let image = match (DynamicImage::ImageRgb32F(image), samples.bits) {
        (image, _) if samples.is_float => image,
        (image, 9..) => image.into_rgb16().into(),
        (image, _) => image.into_rgb8().into(),
    };
    Ok(Some((image, samples.orientation)))
}

type Reader<'a> = Decoder<Cursor<&'a [u8]>>;

fn open(bytes: &[u8]) -> Result<Reader<'_>> {
    let mut limits = Limits::default();
    // The limit on pixels is checked before anything is decoded.
    limits.decoding_buffer_size = 8 * cfk_core::limits::MAX_PIXELS;
    Ok(Decoder::new(Cursor::new(bytes)).map_err(undecodable)?.with_limits(limits))
}

fn tag(decoder: &mut Reader, tag: Tag) -> Option<u16> {
    decoder.find_tag_unsigned(tag).ok().flatten()
}

fn interpretation(decoder: &mut Reader) -> Option<PhotometricInterpretation> {
    PhotometricInterpretation::from_u16(tag(decoder, Tag::PhotometricInterpretation)?)
}

/// A copy of an image that claims to be plain grey, whose numbers the decoder leaves alone.
fn relabel_as_grey(
    bytes: &[u8],
    decoder: &mut Reader,
    from: PhotometricInterpretation,
) -> Result<Vec<u8>> {
    // The entry is the tag 262, the type SHORT, a count of 1, and the value.
    let count_size = if bytes[2..4].contains(&b'+') { 8 } else { 4 };
    let field = |value: u16, size: usize| match decoder.byte_order() {
        ByteOrder::LittleEndian => u64::from(value).to_le_bytes()[..size].to_vec(),
        ByteOrder::BigEndian => u64::from(value).to_be_bytes()[8 - size..].to_vec(),
    };
    let entry = |value: PhotometricInterpretation| {
        [field(262, 2), field(3, 2), field(1, count_size), field(value.to_u16(), 2)].concat()
    };
    let (entry, relabelled) = (entry(from), entry(BlackIsZero));
    let directory = decoder.ifd_pointer().map_or(0, |pointer| pointer.0 as usize);
    let found = bytes.windows(entry.len()).skip(directory).position(|window| window == entry);
    let found = found.ok_or_else(|| undecodable("its colours are not described as usual"))?;
    let mut grey = bytes.to_vec();
    grey[directory + found..][..entry.len()].copy_from_slice(&relabelled);
    Ok(grey)
}
