//! The library's errors, with the options that mend them.

use cfk::Error;
use cfk::error::Setting;

/// The message, and then what to do about it on the command line.
pub fn explain(error: &Error) -> String {
    let Some(setting) = error.setting() else { return error.to_string() };
    let advice = if matches!(error, Error::Setting { .. }) { None } else { advice(setting) };
    match (advice, option(setting)) {
        (Some(advice), _) => format!("{error}; {advice}"),
        (None, Some(option)) => format!("{error}; see {option}"),
        (None, None) => error.to_string(),
    }
}

/// For an input that would be usable under another setting.
fn advice(setting: Setting) -> Option<&'static str> {
    Some(match setting {
        Setting::DepthScale => {
            "give the units per metre with --depth-scale (1000 for millimetres, 1 for metres)"
        }
        Setting::Modalities => "--modalities chooses what is used",
        Setting::Columns => "give their number with --columns (KITTI has 4, nuScenes 5)",
        Setting::ColorBits => {
            "give the bits that it uses with --color-bits, such as 12, or 16 for all"
        }
        Setting::Layout => "say which with --layout organised or --layout batch",
        Setting::Clouds => "for clouds in text, .bin or depth files, give --clouds",
        Setting::LabelLevel => "--label-level 1 takes the outer folders, and 2 those within them",
        Setting::Images => "give a depth image with --depth",
        Setting::Method => "path is for --method fisher and --method 3dmfv",
        _ => return None,
    })
}

fn option(setting: Setting) -> Option<&'static str> {
    Some(match setting {
        Setting::Method => "--method",
        Setting::Without => "--without",
        Setting::Modalities => "--modalities",
        Setting::ImageSize => "--image-size",
        Setting::PatchSize => "--patch-size",
        Setting::Filters => "--filters",
        Setting::Dimensions => "--dimensions",
        Setting::Gaussians => "--gaussians",
        Setting::Pyramid => "--no-pyramid",
        Setting::Patches => "--patches",
        Setting::Descriptors => "--descriptors",
        Setting::Grid => "--grid",
        Setting::Alpha => "--alpha",
        Setting::Convention => "--convention",
        Setting::Blocks => "--blocks",
        Setting::L2 => "--no-l2",
        Setting::Assignment => "--hard",
        Setting::EmSteps => "--em-steps",
        Setting::Cost => "--cost",
        Setting::Gamma => "--gamma",
        Setting::Folds => "--folds",
        Setting::Intrinsics => "--intrinsics",
        Setting::Images => "--color and --depth",
        Setting::DepthScale => "--depth-scale",
        Setting::SunDepth => "--sun-depth",
        Setting::ColorBits => "--color-bits",
        Setting::Columns => "--columns",
        Setting::MeshSamples => "--mesh-samples",
        Setting::Clouds => "--clouds",
        Setting::LabelLevel => "--label-level",
        Setting::Kernels => "--kernels",
        Setting::Memory => "--memory",
        Setting::Scratch => "--scratch",
        _ => return None,
    })
}
