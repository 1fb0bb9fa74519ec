//! `cfk-gpu inspect`.

use std::path::{Path, PathBuf};

use cfk::formats::{Dataset, write_npy};
use cfk::input::{Images, Kind, Modality, Row};
use cfk::job::create_folder;
use cfk::model::{CfkSettings, Features};
use cfk::vision::prepare;
use cfk::{Encoder, Error, Frame, Model, Result};
use clap::Args;
use ndarray::{Array1, Array2, ArrayD, Axis, arr2, s};
use serde_json::{Value, json};

use super::model_facts;
use crate::args::{DataArgs, DeviceArgs, ModelArgs, forbid, refuse_overwriting};
use crate::report::{Destination, Inspection};
use crate::terminal::{Terminal, plain};

#[derive(Args)]
#[command(after_help = "\
For a frame, --dump writes <modality>.input.npy and xyz.npy, and with a model also
<modality>.fisher.npy. With several inputs, each has a folder that is named after its row.

Examples:
  cfk-gpu inspect objects.safetensors
  cfk-gpu inspect scan.ply --json --report scan/
  cfk-gpu inspect --color cup.png --depth cup_depth.png --model objects.safetensors --dump cup/")]
pub struct Inspect {
    /// Write the arrays that the encoder reads and gives to this folder
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    /// Write a page with pictures of the first inputs to this folder
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
    /// Print each input as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

impl Inspect {
    pub fn run(self, terminal: &Terminal) -> Result<()> {
        self.device.start_threads()?;
        if let [path] = self.data.paths.as_slice()
            && model_facts::is_model(path)
        {
            let unused = [
                ("--dump", self.dump.is_some()),
                ("--report", self.report.is_some()),
                ("--model", self.model.model.is_some()),
            ];
            forbid("a model", &unused)?;
            let facts = model_facts::facts(&Model::load(path)?);
            return self.print(&path.display().to_string(), facts, terminal);
        }
        let model = self.model.features(&self.data)?.map(Model::from);
        let kind = model.as_ref().map(|model| model.features.kind()).or(self.model.kind());
        let dataset =
            self.data.open(kind.unwrap_or_else(|| self.data.source().guess_kind()), terminal)?;
        let mut settings = CfkSettings::default();
        settings.intrinsics = self.data.intrinsics()?.unwrap_or(settings.intrinsics);
        if let Some(folder) = &self.report {
            let destination =
                Destination::reserve(folder, ["inspect.html"], self.inputs(&dataset))?;
            let features = model.as_ref().map(|model| model.features.main());
            let applies_masks = model.as_ref().map(|model| model.features.applies_masks());
            let page = self.device.run(terminal, |engine| {
                Inspection {
                    engine,
                    source: &dataset,
                    features,
                    applies_masks,
                    settings: &settings,
                }
                .page()
            })?;
            destination.write([page], terminal)?;
        }
        let inspector = Inspector { dataset: &dataset, settings: &settings, model: None };
        let Some(model) = &model else { return self.show(inspector, terminal) };
        self.device.run(terminal, |engine| {
            let model = Some((&model.features, &engine.encoder(model)?));
            self.show(Inspector { model, ..inspector }, terminal)
        })
    }

    fn show(&self, inspector: Inspector, terminal: &Terminal) -> Result<()> {
        let rows = &inspector.dataset.rows;
        if let Some(folder) = &self.dump {
            terminal.outlast_reader();
            create_folder(folder).map_err(|cause| Error::file(folder, cause))?;
        }
        for (index, row) in rows.iter().enumerate() {
            if terminal.interrupted() {
                return Err(Error::Cancelled);
            }
            let facts = inspector.facts(row).map_err(|error| row.blame(error))?;
            if let Some(folder) = &self.dump {
                let folder = if rows.len() > 1 { &folder.join(index.to_string()) } else { folder };
                let arrays = inspector.arrays(row).map_err(|error| row.blame(error))?;
                self.write(folder, &arrays, inspector.dataset)?;
            }
            self.print(&row.name, facts, terminal)?;
        }
        Ok(())
    }

    fn print(&self, name: &str, mut facts: Value, terminal: &Terminal) -> Result<()> {
        if self.json {
            facts["input"] = name.into();
            return terminal.print_json(&facts);
        }
        let facts = facts.as_object().into_iter().flatten().filter(|(_, fact)| !fact.is_null());
        let facts: String = facts.map(|(name, fact)| format!("\n  {name}: {fact}")).collect();
        terminal.print(format_args!("{}{facts}", plain(name)))
    }

    fn inputs<'a>(&'a self, dataset: &'a Dataset) -> impl Iterator<Item = &'a Path> {
        self.data.files(dataset).chain(self.model.model.as_deref())
    }

    fn write(&self, folder: &Path, arrays: &Arrays, dataset: &Dataset) -> Result<()> {
        let paths =
            Vec::from_iter(arrays.iter().map(|(name, _)| folder.join(format!("{name}.npy"))));
        refuse_overwriting(&paths, self.inputs(dataset))?;
        create_folder(folder).map_err(|cause| Error::file(folder, cause))?;
        paths.iter().zip(arrays).try_for_each(|(path, (_, array))| write_npy(path, array.view()))
    }
}

type Arrays = Vec<(String, ArrayD<f32>)>;

#[derive(Clone, Copy)]
struct Inspector<'a> {
    dataset: &'a Dataset,
    /// For frames, where there is no model.
    settings: &'a CfkSettings,
    model: Option<(&'a Features, &'a Encoder)>,
}

impl Inspector<'_> {
    fn facts(self, row: &Row) -> Result<Value> {
        let mut facts = match self.dataset.kind() {
            Kind::Frames => frame_facts(&self.dataset.frame(row, Images::Both)?),
            Kind::Sets => {
                let set = self.dataset.set(row)?;
                json!({ "descriptors": set.count(), "dimensions": set.dimensions() })
            }
            Kind::Clouds => {
                let points = Array2::from(self.dataset.points(row)?);
                let centroid = points.mean_axis(Axis(0)).map(|centroid| centroid.to_vec());
                json!({ "points": points.nrows(), "centroid": centroid })
            }
        };
        facts["label"] = json!(row.label);
        facts["instance"] = json!(row.instance);
        facts["split"] = json!(row.split.map(|split| split.to_string()));
        Ok(facts)
    }

    fn arrays(self, row: &Row) -> Result<Arrays> {
        let encoder = self.model.map(|(_, encoder)| encoder);
        let (mut arrays, vector) = match self.dataset.kind() {
            Kind::Frames => self.planes(&self.dataset.frame(row, Images::Both)?)?,
            Kind::Sets => {
                let set = self.dataset.set(row)?;
                let arrays = vec![("descriptors".into(), set.rows().into_dyn().to_owned())];
                (arrays, encoder.map(|encoder| encoder.encode(&set)).transpose()?)
            }
            Kind::Clouds => {
                let cloud = self.dataset.cloud(row)?;
                let arrays = vec![("points".into(), arr2(cloud.points()).into_dyn())];
                (arrays, encoder.map(|encoder| encoder.encode(&cloud)).transpose()?)
            }
        };
        if let Some(((features, _), vector)) = self.model.zip(vector) {
            for part in features.parts() {
                let values = vector.slice(s![part.columns]).into_dyn().to_owned();
                arrays.push((format!("{}.fisher", part.name), values));
            }
        }
        Ok(arrays)
    }

    /// The vector comes from these very planes, so that another encoder can be held against it.
    fn planes(self, frame: &Frame) -> Result<(Arrays, Option<Array1<f32>>)> {
        if self.model.is_none() {
            frame.validate_camera(&self.settings.intrinsics)?;
        }
        let object = cfk::vision::around_mask(frame);
        let frame = object.as_ref().unwrap_or(frame);
        let (planes, vector) = if let Some((features, encoder)) = self.model
            && let Features::Cfk(model) = features.main()
        {
            encoder.check(frame)?;
            let planes = prepare::planes(frame, &model.settings, &model.modality_list())?;
            let mut vector = encoder.encode_planes(&planes)?;
            if vector.len() < encoder.row_len() {
                let cues = encoder.encode(frame)?.into_iter().skip(vector.len());
                vector = vector.into_iter().chain(cues).collect();
            }
            (planes, Some(vector))
        } else {
            let offered = Vec::from_iter(Modality::ALL.into_iter().filter(|&m| frame.offers(m)));
            (prepare::planes(frame, self.settings, &offered)?, None)
        };
        let names = Modality::ALL.map(|modality| format!("{modality}.input"));
        let named = names.into_iter().zip(planes.inputs).chain([("xyz".into(), planes.xyz)]);
        Ok((named.filter_map(|(name, array)| Some((name, array?.into_dyn()))).collect(), vector))
    }
}

fn frame_facts(frame: &Frame) -> Value {
    let size = |shape: &[usize]| json!({ "width": shape[1], "height": shape[0] });
    let holes = |depth: &Array2<f32>| depth.iter().filter(|&&z| !Frame::is_distance(z)).count();
    json!({
        "color": frame.color.as_ref().map(|color| size(color.shape())),
        "depth": frame.depth.as_ref().map(|depth| size(depth.shape())),
        "mask": frame.mask.as_ref().map(|mask| size(mask.shape())),
        "corner": frame.corner,
        "holes": frame.depth.as_ref().map(holes),
        "median_depth_mm": cfk::input::median_depth(frame),
    })
}
