//! `cfk-gpu encode`.

use std::path::PathBuf;

use cfk::formats::{Dtype, FeatureWriter};
use cfk::model::Compact;
use cfk::{Model, Result};
use clap::Args;

use crate::args::{DataArgs, JobArgs, ModelArgs, ObjectArgs, choice, refuse_overwriting};
use crate::terminal::Terminal;

#[derive(Args)]
#[command(after_help = "\
Rows are in the order of the inputs, which OUT.index.csv lists. OUT.parts.csv says which columns
belong to which part.

Examples:
  cfk-gpu encode frames.csv --model objects.safetensors -o vectors.npy --dtype f16
  cfk-gpu encode frames.csv --model objects.safetensors -o search.npy --compact
  cfk-gpu encode sift/ --model gmm.npz --convention skimage -o vectors.npy
  cfk-gpu encode clouds/ --method 3dmfv --grid 8 -o vectors.npy")]
pub struct Encode {
    /// The .npy file to write
    #[arg(long, short, value_name = "OUT.npy")]
    output: PathBuf,
    /// The type of its values
    #[arg(long, default_value = "f32", value_parser = choice([("f32", Dtype::F32), ("f16", Dtype::F16)]))]
    dtype: Dtype,
    /// Write at most 1,024 values for each input, whose cosines serve for search
    #[arg(long)]
    compact: bool,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    objects: ObjectArgs,
    #[command(flatten)]
    job: JobArgs,
}

impl Encode {
    pub fn run(self, terminal: &Terminal) -> Result<()> {
        self.job.device.start_threads()?;
        let mut model = Model::from(self.model.required_features(&self.data)?);
        model.finds_object = self.data.finds_object.get() == Some(&true);
        let dataset = self.data.open(model.features.kind(), terminal)?;
        let named = self.model.model.iter().chain(&self.objects.masks).map(PathBuf::as_path);
        let [index, parts] = FeatureWriter::side_paths(&self.output);
        let outputs = [&self.output, &index, &parts];
        refuse_overwriting(&outputs, self.data.files(&dataset).chain(named))?;

        let compact = self.compact.then(|| Compact::new(&model.features));
        let parts =
            compact.as_ref().map_or_else(|| model.parts(), |own| own.parts(&model.features));
        let columns = parts.last().map_or(0, |part| part.columns.end);
        let written = self.objects.with_source(&dataset, self.job.skip_bad, |source| {
            let rows = source.rows();
            let mut writer = FeatureWriter::create(&self.output, &parts, self.dtype, rows.len())?;
            self.job.run(terminal, None, |engine, job| {
                let encoder = engine.encoder(&model)?;
                match (&compact, self.dtype) {
                    (Some(compact), _) => encoder.encode_source(source, job, |row, vector| {
                        writer.push(&rows[row], &compact.apply(vector).to_vec())
                    }),
                    (None, Dtype::F32) => encoder
                        .encode_source(source, job, |row, vector| writer.push(&rows[row], vector)),
                    (None, Dtype::F16) => encoder.encode_source_f16(source, job, |row, vector| {
                        writer.push_f16(&rows[row], vector)
                    }),
                }
            })?;
            writer.finish()
        })?;
        terminal.note(format_args!("wrote {}: {written}×{columns}", self.output.display()));
        Ok(())
    }
}
