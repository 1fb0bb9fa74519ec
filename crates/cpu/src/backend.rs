//! The backend trait, in terms of the kernels.

use cfk_core::neighbourhoods::{Radii, Sample};
use cfk_core::{
    Assignment, Backend, CfkModel, CfkSettings, CloudEncoder, Describer, DescriptorSet, FilterBank,
    FisherModel, FisherSettings, FrameEncoder, Gmm, GridSettings, Pca, Planes, Precision, Result,
    SetEncoder, StageTime, Statistics,
};

use crate::clouds::{Clouds, neighbourhoods};
use crate::frames::{Frames, Layer};
use crate::mixture::{Accumulator, Buffers, Mixture};
use crate::sets::{Descriptors, Sets};
use crate::simd::{Arithmetic, SimdLevel};

/// The kernels, run on the current rayon pool.
#[derive(Clone, Copy, Debug)]
pub struct CpuBackend {
    precision: Precision,
    level: SimdLevel,
}

impl CpuBackend {
    /// Uses the best instructions that this processor has.
    pub fn new(precision: Precision) -> Self {
        Self::with_level(precision, SimdLevel::best())
    }

    /// Uses the given instructions.
    pub fn with_level(precision: Precision, level: SimdLevel) -> Self {
        Self { precision, level }
    }

    /// Encodes `planes`, and tells how the time divides among the stages.
    pub fn time_stages(&self, model: &CfkModel, planes: &[Planes]) -> Result<Vec<StageTime>> {
        let frames = Frames::new(self.level, self.precision, model);
        // The first frame pays for the buffers.
        frames.time_stages(&planes[..planes.len().min(1)])?;
        frames.time_stages(planes)
    }
}

impl Backend for CpuBackend {
    fn name(&self) -> String {
        format!("cpu ({})", self.level.name())
    }

    fn runs_on_host(&self) -> bool {
        true
    }

    fn frame_encoder(&self, model: &CfkModel) -> Result<Box<dyn FrameEncoder>> {
        Ok(Box::new(Frames::new(self.level, self.precision, model)))
    }

    fn describer(
        &self,
        settings: &CfkSettings,
        filters: &FilterBank,
        pca: &Pca,
    ) -> Result<Box<dyn Describer>> {
        let arithmetic = Arithmetic::fastest(self.level, self.precision);
        Ok(Box::new(Layer::new(self.level, arithmetic, settings, filters, pca)))
    }

    fn set_encoder(&self, model: &FisherModel) -> Result<Box<dyn SetEncoder>> {
        Ok(Box::new(Sets::new(self.level, self.precision, model)))
    }

    fn cloud_encoder(&self, settings: &GridSettings) -> Result<Box<dyn CloudEncoder>> {
        Ok(Box::new(Clouds::new(self.level, self.precision, settings)))
    }

    fn neighbourhoods(&self, samples: &[Sample], radii: &Radii, sums: &mut [f32]) -> Result<()> {
        neighbourhoods::sums(self.level, samples, radii, sums);
        Ok(())
    }

    fn statistics(
        &self,
        gmm: &Gmm,
        assignment: Assignment,
        set: &DescriptorSet,
    ) -> Result<Statistics> {
        set.expect_dimensions(gmm.dimensions())?;
        let mixture = Mixture::new(
            self.level,
            self.precision,
            gmm,
            &FisherSettings { assignment, ..FisherSettings::default() },
        );
        let accumulator = Accumulator::new(mixture);
        let (descriptors, buffers) = (
            Descriptors { set, projection: None, likelihood: true, may_cancel: false },
            Buffers::default(),
        );
        accumulator.accumulate(&descriptors, &buffers).statistics(&accumulator.mixture)
    }
}

#[cfg(test)]
mod tests {
    use cfk_reference::conformance::Stage;

    use super::*;

    /// Every level that runs here, and on the best of them AVX-512's wider tiles and pruning of any mixture.
    fn check(stage: Stage) {
        let mut levels = SimdLevel::available();
        levels.push(SimdLevel::best().with_wide_tiles().always_pruning());
        let backends: Vec<_> = [Precision::Fast, Precision::F32]
            .into_iter()
            .flat_map(|precision| {
                levels.iter().map(move |&level| CpuBackend::with_level(precision, level))
            })
            .collect();
        let backends: Vec<_> =
            backends.iter().map(|cpu| (cpu as &dyn Backend, cpu.precision)).collect();
        stage.assert_conforms(&backends);
    }

    #[test]
    fn descriptors_match_the_reference() {
        check(Stage::Descriptors);
    }

    #[test]
    fn statistics_match_the_reference() {
        check(Stage::Statistics);
    }

    #[test]
    fn frames_match_the_reference() {
        check(Stage::Frames);
    }

    #[test]
    fn scores_match_the_reference() {
        check(Stage::Scores);
    }

    #[test]
    fn sets_match_the_reference() {
        check(Stage::Sets);
    }

    #[test]
    fn clouds_match_the_reference() {
        check(Stage::Clouds);
    }
}
