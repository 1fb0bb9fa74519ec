//! Where the inputs of a long job come from.

use cfk_core::{Cloud, DescriptorSet, Error, Frame, Images, Kind, Result, Row, ensure};
use cfk_vision::Object;
use ndarray::aview2;

use super::batch::{Batch, Input, name_of};

/// A list of inputs of one kind, which are loaded when they are needed, from any thread.
///
/// Implement the one of `frame`, `set` and `cloud` that `kind` names. Loading a row again must
/// give the same input.
pub trait Source: Sync {
    /// What the inputs are.
    fn kind(&self) -> Kind;

    /// Each input's name, label and place in a split.
    fn rows(&self) -> &[Row];

    /// The frame of a row. Only `images` are needed.
    ///
    /// # Errors
    /// [`Error::Input`] or [`Error::File`] for a bad input, which a job may skip.
    fn frame(&self, _row: usize, _images: Images) -> Result<Frame> {
        Err(Error::input("it is not a frame"))
    }

    /// One object in the whole frame of a row. A source may keep the frame for its other objects,
    /// and must implement this if its rows have bounds.
    ///
    /// # Errors
    /// Those of [`frame`](Self::frame) and of [`Object::crop`].
    fn object(&self, row: usize, object: &Object, images: Images) -> Result<Frame> {
        // A box is in the colour image's pixels, even where only depth is wanted.
        Ok(images.keep(object.crop(&self.frame(row, Images::Both)?)?))
    }

    /// The descriptors of a row.
    ///
    /// # Errors
    /// As for [`frame`](Self::frame).
    fn set(&self, _row: usize) -> Result<DescriptorSet<'_>> {
        Err(Error::input("it is not a descriptor set"))
    }

    /// The cloud of a row.
    ///
    /// # Errors
    /// As for [`frame`](Self::frame).
    fn cloud(&self, _row: usize) -> Result<Cloud> {
        Err(Error::input("it is not a point cloud"))
    }

    /// The points that are drawn from a mesh, if the inputs could be meshes; a model keeps this.
    fn mesh_samples(&self) -> Option<usize> {
        (self.kind() == Kind::Clouds).then_some(cfk_core::MESH_SAMPLES)
    }
}

/// A [`Source`] of inputs that are already in memory.
#[derive(Clone, Debug)]
pub struct InMemory<'a, I> {
    inputs: &'a [I],
    rows: Vec<Row>,
}

impl<'a, I: Input> InMemory<'a, I> {
    /// Inputs without labels, named by their position.
    pub fn new(inputs: &'a [I]) -> Self {
        let row = |index| Row { name: name_of(index), ..Row::default() };
        Self { inputs, rows: (0..inputs.len()).map(row).collect() }
    }

    /// Gives each input its label.
    ///
    /// # Errors
    /// [`Error::Input`] unless there is one for each input.
    pub fn with_labels(mut self, labels: &[impl ToString]) -> Result<Self> {
        let (given, inputs) = (labels.len(), self.rows.len());
        ensure!(given == inputs, Input, "there are {given} labels for {inputs} inputs");
        for (row, label) in self.rows.iter_mut().zip(labels) {
            row.label = Some(label.to_string());
        }
        Ok(self)
    }

    /// The rows, to set their names, instances, groups or splits.
    pub fn rows_mut(&mut self) -> &mut [Row] {
        &mut self.rows
    }

    fn absent(&self, row: usize) -> Error {
        Error::input(format!("there is no input {row} of that kind among {}", self.rows.len()))
    }
}

impl<I: Input> Source for InMemory<'_, I> {
    fn kind(&self) -> Kind {
        I::batch(self.inputs).kind()
    }

    fn rows(&self) -> &[Row] {
        &self.rows
    }

    fn frame(&self, row: usize, _images: Images) -> Result<Frame> {
        match self.inputs.get(row..=row).map(I::batch) {
            Some(Batch::Frames([frame])) => Ok(frame.clone()),
            _ => Err(self.absent(row)),
        }
    }

    fn set(&self, row: usize) -> Result<DescriptorSet<'_>> {
        match self.inputs.get(row..=row).map(I::batch) {
            Some(Batch::Sets([set])) => Ok(set.view()),
            _ => Err(self.absent(row)),
        }
    }

    fn cloud(&self, row: usize) -> Result<Cloud> {
        match self.inputs.get(row..=row).map(I::batch) {
            Some(Batch::Clouds([cloud])) => Ok(cloud.clone()),
            _ => Err(self.absent(row)),
        }
    }
}

#[cfg(feature = "formats")]
impl Source for cfk_data::Dataset {
    fn kind(&self) -> Kind {
        self.kind()
    }

    fn rows(&self) -> &[Row] {
        &self.rows
    }

    fn frame(&self, row: usize, images: Images) -> Result<Frame> {
        self.frame(&self.rows[row], images)
    }

    fn object(&self, row: usize, object: &Object, images: Images) -> Result<Frame> {
        self.object(&self.rows[row], object, images)
    }

    fn set(&self, row: usize) -> Result<DescriptorSet<'_>> {
        self.set(&self.rows[row])
    }

    fn cloud(&self, row: usize) -> Result<Cloud> {
        self.cloud(&self.rows[row])
    }

    fn mesh_samples(&self) -> Option<usize> {
        // Descriptor sets count only if they may be meshes.
        let other_files =
            self.rows.iter().flat_map(|row| &row.path).any(|path| !cfk_data::is_array_file(path));
        (self.kind() == Kind::Clouds || other_files).then_some(self.options().mesh_samples)
    }
}

/// One row of a source of sets or of clouds, as descriptors.
pub fn load_descriptors(source: &dyn Source, row: usize) -> Result<DescriptorSet<'_>> {
    match source.kind() {
        Kind::Clouds => DescriptorSet::new(aview2(source.cloud(row)?.points()).to_owned()),
        Kind::Sets | Kind::Frames => source.set(row),
    }
}
