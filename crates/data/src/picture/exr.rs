//! The depth among the channels of an OpenEXR file.

use std::io::Cursor;

use cfk_core::Result;
use exr::prelude::{FlatSamples, MetaData, ReadChannels, ReadLayers, Sample};
use ndarray::Array3;

use super::samples::{Purpose, Samples, ensure_size, undecodable};

/// Checks the size of each part's data, which may be far larger than the window that is shown.
pub fn ensure_sizes(bytes: &[u8], purpose: Purpose) -> Result<()> {
    let headers = MetaData::read_from_buffered(bytes, false).map_err(undecodable)?.headers;
    let channels: usize = headers.iter().map(|header| header.channels.list.len()).sum();
    for size in headers.iter().map(|header| header.layer_size) {
        ensure_size(size.width(), size.height(), 4 * channels + 12, purpose)?;
    }
    Ok(())
}

pub fn decode_depth(bytes: &[u8]) -> Result<Samples> {
    ensure_sizes(bytes, Purpose::Depth)?;
    let reader = exr::prelude::read().no_deep_data().largest_resolution_level().all_channels();
    let reader = reader.all_layers().all_attributes().non_parallel();
    let parts = reader.from_buffered(Cursor::new(bytes)).map_err(undecodable)?.layer_data;
    let (mut names, mut planes) = (Vec::new(), Vec::new());
    for part in &parts {
        for channel in &part.channel_data.list {
            let name = channel.name.to_string();
            // In a file of several parts, the part's name may be the layer's.
            let layer = part.attributes.layer_name.as_ref().filter(|_| !name.contains('.'));
            names.push(layer.map_or(name.clone(), |layer| format!("{layer}.{name}")));
            planes.push((part.size, &channel.sample_data));
        }
    }
    let Some(chosen) = depth_channels(&names) else {
        names.truncate(32);
        refuse!("it is unclear which of its channels {names:?} is the depth; name one Z or depth")
    };
    let values = chosen.iter().flat_map(|&at| planes[at].1.values()).map(|sample| match sample {
        Sample::U32(value) => f64::from(value),
        float => f64::from(float.to_f32()),
    });
    let (size, first) = planes[chosen[0]];
    let values =
        Array3::from_shape_vec((chosen.len(), size.height(), size.width()), values.collect());
    let values = values.map_err(undecodable)?.permuted_axes([1, 2, 0]);
    Ok(Samples { is_float: !matches!(first, FlatSamples::U32(_)), ..Samples::floats(values) })
}

/// The one channel that holds the depth, or a red, a green and a blue that should repeat it.
fn depth_channels(names: &[String]) -> Option<Vec<usize>> {
    let names = Vec::from_iter(names.iter().map(|name| name.to_lowercase()));
    let split =
        Vec::from_iter(names.iter().map(|name| name.rsplit_once('.').unwrap_or(("", name))));
    let matching = |is_wanted: &dyn Fn(&str, &str) -> bool| {
        Vec::from_iter(
            (0..split.len())
                .filter(|&at| split[at].1 != "a" && is_wanted(split[at].0, split[at].1)),
        )
    };
    let pass_is = |layer: &str, pass: &str| layer.rsplit('.').next() == Some(pass);
    // The Z of a vector, such as a normal, is no depth, and nor is Blender's mist.
    let is_other_pass =
        |layer: &str| !layer.is_empty() && split.contains(&(layer, "x")) || pass_is(layer, "mist");
    let choices = [
        matching(&|_, channel| channel == "depth"),
        matching(&|layer, _| pass_is(layer, "depth")),
        matching(&|layer, channel| (layer, channel) == ("", "z")),
        matching(&|layer, channel| channel == "z" && !is_other_pass(layer)),
        matching(&|layer, _| !is_other_pass(layer)),
    ];
    let chosen = choices.into_iter().find(|chosen| !chosen.is_empty())?;
    let is_one_layer = chosen.iter().all(|&at| split[at].0 == split[chosen[0]].0);
    match Vec::from_iter(chosen.iter().map(|&at| split[at].1))[..] {
        [_] => Some(chosen),
        ["b", "g", "r"] | ["x", "y", "z"] if is_one_layer => Some(chosen),
        _ => None,
    }
}
