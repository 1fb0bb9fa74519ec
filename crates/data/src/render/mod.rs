//! Procedural RGB-D frames of everyday objects on a turntable or a table, for demos and tests of scale.

mod objects;
mod scene;
mod solid;
mod tabletop;

use std::fs;
use std::io::Cursor;
use std::path::Path;

use cfk_core::{Error, Frame, Progress, Result, ensure};
use cfk_model::AtomicFile;
use image::{DynamicImage, GrayImage, ImageBuffer, ImageFormat, Luma, RgbImage};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use crate::{Row, Split};
use objects::{Object, category_name};
pub use tabletop::{Item, Tabletop};

/// Washington's videos, and the height of the camera in each, in degrees.
const VIDEOS: [(u32, f32); 3] = [(1, 30.0), (2, 45.0), (4, 60.0)];
const TRIALS: usize = 10;

/// A set of rendered frames. The same values always give the same frames.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collection {
    /// Kinds of object.
    pub categories: usize,
    /// Objects in all, dealt round the categories.
    pub instances: usize,
    /// Frames in all, shared evenly among the objects.
    pub frames: usize,
    /// Decides the objects, the views and the noise.
    pub seed: u64,
}

/// Which object a frame shows, and from where.
struct Shot {
    category: usize,
    /// Counted within the category.
    instance: usize,
    /// An index of [`VIDEOS`].
    video: usize,
    /// Counted within the video.
    step: usize,
}

impl Collection {
    /// The frames' names and labels. The last of a category's instances is its test split.
    pub fn rows(&self) -> Vec<Row> {
        let row = |index| {
            let shot = self.shot(index);
            let (label, instance) =
                (category_name(shot.category), instance_name(shot.category, shot.instance));
            // Numbered as every fifth frame, so that the Washington protocol takes them all.
            let (video, frame) = (VIDEOS[shot.video].0, 5 * shot.step as u32 + 1);
            let is_held_out =
                shot.instance > 0 && shot.instance + 1 == self.instances_of(shot.category);
            Row {
                name: format!("{instance}_{video}_{frame}"),
                item: Some(index),
                label: Some(label),
                instance: Some(instance),
                split: Some(if is_held_out { Split::Test } else { Split::Train }),
                sequence: Some(video),
                position: Some(frame),
                ..Row::default()
            }
        };
        (0..self.frames).map(row).collect()
    }

    /// Renders the frame of row `index`.
    pub fn frame(&self, index: usize) -> Frame {
        let shot = self.shot(index);
        let (object, mut of_instance) = self.object(shot.category, shot.instance);
        // Steps of the golden angle cover the turntable evenly, however many there are.
        let turn =
            of_instance.random_range(0.0..360.0) + 137.5 * (3 * shot.step + shot.video) as f32;
        scene::render(object, turn, VIDEOS[shot.video].1, &mut self.random([2, index, 0]))
    }

    /// A crowded table with the last instance of up to ten categories, which is held out from
    /// training, and two objects of no category. Each `index` gives another arrangement.
    pub fn tabletop(&self, index: usize) -> Tabletop {
        let mut random = self.random([4, index, 0]);
        let known = (0..self.categories.min(10)).map(|category| {
            let last = self.instances_of(category).saturating_sub(1);
            (self.object(category, last).0, Some(category_name(category)))
        });
        let strangers = (0..2).map(|at| (self.object(self.categories + at, index).0, None));
        Tabletop::crowded(known.chain(strangers), &mut random)
    }

    /// An instance, and the rest of its random stream.
    fn object(&self, category: usize, instance: usize) -> (Object, Pcg64Mcg) {
        let mut own = self.random([1, category, instance]);
        (Object::new(category, &mut self.random([0, category, 0]), &mut own), own)
    }

    /// Writes PNG files in the Washington layout, a `manifest.csv` and a `testinstance_ids.txt`.
    pub fn write(&self, folder: &Path, progress: Progress) -> Result<()> {
        self.validate()?;
        let rows = self.rows();
        let mut manifest = String::from("color,depth,mask,x0,y0,label,instance,split\n");
        for (done, batch) in (0..).step_by(256).zip(rows.chunks(256)) {
            progress.report("rendering", done, rows.len())?;
            let lines = batch
                .par_iter()
                .enumerate()
                .map(|(at, row)| write_frame(folder, row, self.frame(done + at)));
            manifest += &lines.collect::<Result<String>>()?;
        }
        AtomicFile::create(folder.join("manifest.csv"))?.finish_with(manifest.as_bytes())?;
        AtomicFile::create(folder.join("testinstance_ids.txt"))?
            .finish_with(self.trials().as_bytes())?;
        progress.report("rendering", rows.len(), rows.len())
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let Self { categories, instances, frames, .. } = *self;
        ensure!(
            0 < categories && categories <= instances && instances <= frames,
            Setting,
            "{frames} frames of {instances} objects in {categories} categories leave some with none"
        );
        Ok(())
    }

    fn shot(&self, index: usize) -> Shot {
        let (frames, objects, categories) =
            (self.frames.max(1), self.instances.max(1), self.categories.max(1));
        let object = index * objects / frames;
        let view = index - (object * frames).div_ceil(objects);
        Shot {
            category: object % categories,
            instance: object / categories,
            video: view % 3,
            step: view / 3,
        }
    }

    fn instances_of(&self, category: usize) -> usize {
        self.instances.saturating_sub(category).div_ceil(self.categories.max(1))
    }

    fn trials(&self) -> String {
        let mut text = String::new();
        for trial in 1..=TRIALS {
            let mut random = self.random([3, trial, 0]);
            text += &format!("****** trial {trial} ******\n");
            for category in 0..self.categories {
                let instance = random.random_range(0..self.instances_of(category));
                text += &(instance_name(category, instance) + "\n");
            }
        }
        text
    }

    /// A stream of its own for each `key`, so that no frame depends on another.
    fn random(&self, key: [usize; 3]) -> Pcg64Mcg {
        let mix = |mut random: Pcg64Mcg, part| {
            Pcg64Mcg::seed_from_u64(random.random::<u64>() ^ part as u64)
        };
        key.into_iter().fold(Pcg64Mcg::seed_from_u64(self.seed), mix)
    }
}

fn instance_name(category: usize, instance: usize) -> String {
    format!("{}_{}", category_name(category), instance + 1)
}

/// Writes a rendered frame's four files, and returns its line of the manifest.
fn write_frame(root: &Path, row: &Row, frame: Frame) -> Result<String> {
    const WHOLE: &str = "a rendered frame and its row have every part";
    let (label, instance) = row.label.as_ref().zip(row.instance.as_ref()).expect(WHOLE);
    let ((color, depth), mask) = frame.color.zip(frame.depth).zip(frame.mask).expect(WHOLE);
    let ([x0, y0], split) = frame.corner.zip(row.split).expect(WHOLE);
    let (height, width) = (depth.nrows() as u32, depth.ncols() as u32);
    let depth = depth.iter().map(|&depth| depth as u16).collect();
    let images: [(_, Option<DynamicImage>); 3] = [
        ("crop", RgbImage::from_vec(width, height, color.into_iter().collect()).map(Into::into)),
        ("depthcrop", ImageBuffer::<Luma<u16>, _>::from_vec(width, height, depth).map(Into::into)),
        (
            "maskcrop",
            GrayImage::from_vec(width, height, mask.iter().map(|&on| 255 * u8::from(on)).collect())
                .map(Into::into),
        ),
    ];
    let folder = root.join(label).join(instance);
    fs::create_dir_all(&folder).map_err(|cause| Error::file(&folder, cause))?;
    let stem = format!("{label}/{instance}/{}", row.name);
    let save = |name: String, bytes: &[u8]| {
        let path = root.join(name);
        fs::write(&path, bytes).map_err(|cause| Error::file(path, cause))
    };
    let mut line = String::new();
    for (role, image) in images {
        let mut png = Cursor::new(Vec::new());
        image
            .expect(WHOLE)
            .write_to(&mut png, ImageFormat::Png)
            .map_err(|cause| Error::file(&folder, cause))?;
        save(format!("{stem}_{role}.png"), png.get_ref())?;
        line += &format!("{stem}_{role}.png,");
    }
    save(format!("{stem}_loc.txt"), format!("{},{}\n", x0 + 1.0, y0 + 1.0).as_bytes())?;
    Ok(format!("{line}{x0},{y0},{label},{instance},{split}\n"))
}
