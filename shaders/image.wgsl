// A batch of images of any sizes, one after another in a buffer of words. Colour is three bytes a
// pixel and depth is float32 millimetres.

struct Image {
    start: u32,
    width: u32,
    height: u32,
    // The first pixel's position relative to the principal point.
    left: f32,
    top: f32,
    fx: f32,
    fy: f32,
}

@group(0) @binding(1) var<storage, read> images: array<Image>;

fn word_at(image: Image, pixel: vec2u) -> u32 {
    return image.start + pixel.y * image.width + pixel.x;
}
