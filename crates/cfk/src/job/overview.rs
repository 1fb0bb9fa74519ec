//! What a job understood of its data, for the user to check before anything is learned.

use std::collections::BTreeMap;
use std::fmt;

use cfk_core::{Intrinsics, Kind, Modality};

/// The most classes that are named in the text.
const NAMED_CLASSES: usize = 12;

/// The usable rows of a training or an evaluation. It displays as a few lines.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Overview {
    /// What the rows are.
    pub kind: Kind,
    /// The rows that were read and can be used.
    pub rows: usize,
    /// How many of them have each label.
    pub classes: BTreeMap<String, usize>,
    /// The source's `train` rows, its `test` rows and its others, whether or not they are used.
    pub splits: [usize; 3],
    /// The modalities that are learned; none unless the rows are frames.
    pub modalities: Vec<Modality>,
    /// The rows that have a mask, or weights.
    pub masks: usize,
    /// The descriptors or points in an average row, and their dimensions; `None` for frames.
    pub shape: Option<[usize; 2]>,
    /// The nearest and the farthest depth, in metres.
    pub depth: Option<[f32; 2]>,
    /// The least and the greatest median depth of a row, in metres.
    pub median_depth: Option<[f32; 2]>,
    /// Each camera that depth is measured with.
    pub cameras: Vec<Intrinsics>,
}

impl fmt::Display for Overview {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let depth = self.depth.zip(self.median_depth).map(|([near, far], [least, most])| {
            format!("{near:.3} to {far:.3} m, with medians from {least:.3} to {most:.3} m")
        });
        let modalities = Vec::from_iter(self.modalities.iter().map(|modality| modality.name()));
        let facts = [
            ("classes", Some(self.classes())),
            ("splits", Some(self.splits())),
            ("modalities", (!modalities.is_empty()).then(|| modalities.join(", "))),
            ("depth", depth),
            ("camera", self.camera()),
        ];
        write!(formatter, "read {}", self.inputs())?;
        facts.into_iter().try_for_each(|(name, fact)| {
            fact.map_or(Ok(()), |fact| write!(formatter, "\n  {name}: {fact}"))
        })
    }
}

impl Overview {
    fn inputs(&self) -> String {
        let Self { rows, masks, .. } = self;
        let [count, dimensions] = self.shape.unwrap_or_default();
        match self.kind {
            Kind::Frames => format!("{rows} frames, {masks} with a mask"),
            Kind::Sets => format!("{rows} sets of {count}×{dimensions} descriptors on average"),
            Kind::Clouds => format!("{rows} clouds of {count} points on average"),
        }
    }

    fn classes(&self) -> String {
        let mut classes = Vec::from_iter(&self.classes);
        let rest = classes.split_off(NAMED_CLASSES.min(classes.len()));
        let name = |(label, count): &(&String, _)| format!("{label:?} {count}");
        let mut text = Vec::from_iter(classes.iter().map(name)).join(", ");
        let counts = || rest.iter().map(|&(_, count)| count);
        if let Some((least, most)) = counts().min().zip(counts().max()) {
            text += &format!(", and {} more with {least} to {most} each", rest.len());
        }
        match (self.classes.len(), self.rows - self.classes.values().sum::<usize>()) {
            (0, _) => "none".into(),
            (classes, 0) => format!("{classes} ({text})"),
            (classes, unlabelled) => format!("{classes} ({text}); {unlabelled} rows have no label"),
        }
    }

    fn splits(&self) -> String {
        match self.splits {
            [0, 0, _] => "none".into(),
            [train, test, 0] => format!("train {train}, test {test}"),
            [train, test, others] => format!("train {train}, test {test}, neither {others}"),
        }
    }

    fn camera(&self) -> Option<String> {
        let (camera @ Intrinsics { fx, fy, cx, cy }, others) = self.cameras.split_first()?;
        let mut text = format!("fx {fx}, fy {fy}, cx {cx}, cy {cy}");
        if *camera == Intrinsics::KINECT {
            text += " (a Kinect's)";
        }
        if !others.is_empty() {
            text += &format!(", and {} more", others.len());
        }
        Some(text)
    }
}
