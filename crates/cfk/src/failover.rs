//! Opening a GPU, and going on without it when it fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cfk_core::cue::neighbourhoods::Sample;
use cfk_core::{CloudEncoder, Describer, FrameEncoder, SetEncoder, StageTime, Statistics};
use cfk_wgpu::{GpuBackend, GpuOptions};
use ndarray::{Array2, ArrayView3};

use crate::engine::Notices;
use crate::{
    Assignment, Backend, CfkModel, CfkSettings, Classifier, Cloud, DescriptorSet, Error,
    FilterBank, FisherModel, Frame, Gmm, GridSettings, Pca, Planes, Precision, Result,
};

/// The best adapter, hardware or not.
pub fn open(
    cpu: &dyn Backend,
    precision: Precision,
    notices: &Notices,
) -> Result<Arc<dyn Backend>> {
    let options = GpuOptions { allow_software: true, precision, ..GpuOptions::default() };
    verified(GpuBackend::open(&options)?, cpu, notices)
}

/// A hardware adapter that has `cpu` to fall back on, or else `cpu` itself.
pub fn open_or(cpu: Arc<dyn Backend>, precision: Precision, notices: &Notices) -> Arc<dyn Backend> {
    let Ok(gpu) = GpuBackend::open(&GpuOptions { precision, ..GpuOptions::default() }) else {
        return cpu;
    };
    let health = Arc::new(Health { failed: AtomicBool::new(false), notices: notices.clone() });
    let gpu = verified(gpu, &*cpu, notices).map_err(|error| health.fail(&error)).ok();
    Arc::new(Failover { gpu, cpu, health })
}

fn verified(gpu: GpuBackend, cpu: &dyn Backend, notices: &Notices) -> Result<Arc<dyn Backend>> {
    if !gpu.adapter().hardware {
        return Ok(Arc::new(gpu));
    }
    let (gpu, notice) = gpu.verified(cpu)?;
    notices.lock().extend(notice);
    Ok(Arc::new(gpu))
}

/// A backend or an encoder on both devices. The first device error moves all work to the CPU.
struct Failover<T> {
    gpu: Option<T>,
    cpu: T,
    health: Arc<Health>,
}

struct Health {
    failed: AtomicBool,
    notices: Notices,
}

impl Health {
    fn fail(&self, error: &Error) {
        if !self.failed.swap(true, Ordering::Relaxed) {
            self.notices.lock().push(format!("{error}; the CPU took over"));
        }
    }
}

impl<T> Failover<T> {
    fn working_gpu(&self) -> Option<&T> {
        self.gpu.as_ref().filter(|_| !self.health.failed.load(Ordering::Relaxed))
    }

    fn current(&self) -> &T {
        self.working_gpu().unwrap_or(&self.cpu)
    }

    fn try_gpu<R>(&self, call: impl FnOnce(&T) -> Result<R>) -> Option<Result<R>> {
        match self.working_gpu().map(call) {
            Some(Err(error @ Error::Device(_))) => {
                self.health.fail(&error);
                None
            }
            outcome => outcome,
        }
    }

    fn run<R>(&self, mut call: impl FnMut(&T) -> Result<R>) -> Result<R> {
        self.try_gpu(&mut call).unwrap_or_else(|| call(&self.cpu))
    }

    fn both<U>(&self, make: impl Fn(&T) -> Result<U>) -> Result<Box<Failover<U>>> {
        let gpu = self.try_gpu(&make).transpose()?;
        Ok(Box::new(Failover { gpu, cpu: make(&self.cpu)?, health: self.health.clone() }))
    }
}

impl Backend for Failover<Arc<dyn Backend>> {
    fn name(&self) -> String {
        self.current().name()
    }

    fn frame_encoder(
        &self,
        model: &CfkModel,
        classifier: Option<Arc<Classifier>>,
    ) -> Result<Box<dyn FrameEncoder>> {
        Ok(self.both(|backend| backend.frame_encoder(model, classifier.clone()))?)
    }

    fn describer(
        &self,
        settings: &CfkSettings,
        filters: &FilterBank,
        pca: &Pca,
    ) -> Result<Box<dyn Describer>> {
        Ok(self.both(|backend| backend.describer(settings, filters, pca))?)
    }

    fn set_encoder(&self, model: &FisherModel) -> Result<Box<dyn SetEncoder>> {
        Ok(self.both(|backend| backend.set_encoder(model))?)
    }

    fn cloud_encoder(&self, settings: &GridSettings) -> Result<Box<dyn CloudEncoder>> {
        Ok(self.both(|backend| backend.cloud_encoder(settings))?)
    }

    fn neighbourhoods(&self, samples: &[Sample], sums: &mut [f32]) -> Result<()> {
        self.run(|backend| backend.neighbourhoods(samples, sums))
    }

    fn statistics(
        &self,
        gmm: &Gmm,
        assignment: Assignment,
        set: &DescriptorSet,
    ) -> Result<Statistics> {
        self.run(|backend| backend.statistics(gmm, assignment, set))
    }
}

impl FrameEncoder for Failover<Box<dyn FrameEncoder>> {
    fn batch_size(&self) -> usize {
        self.current().batch_size()
    }

    fn encode_planes(&self, planes: &[Planes], rows: &mut [f32]) -> Result<()> {
        self.run(|encoder| encoder.encode_planes(planes, rows))
    }

    fn encode(&self, frames: &[Frame], rows: &mut [f32]) -> Result<()> {
        self.run(|encoder| encoder.encode(frames, rows))
    }

    fn encode_f16(&self, frames: &[Frame], rows: &mut [half::f16]) -> Result<()> {
        self.run(|encoder| encoder.encode_f16(frames, rows))
    }

    fn score(&self, frames: &[Frame], scores: &mut [f32]) -> Result<()> {
        self.run(|encoder| encoder.score(frames, scores))
    }

    fn time_stages(&self, planes: &[Planes]) -> Result<Vec<StageTime>> {
        self.run(|encoder| encoder.time_stages(planes))
    }
}

impl Describer for Failover<Box<dyn Describer>> {
    fn describe(&self, planes: ArrayView3<f32>) -> Result<Array2<f32>> {
        self.run(|describer| describer.describe(planes))
    }
}

impl SetEncoder for Failover<Box<dyn SetEncoder>> {
    fn encode(&self, sets: &[DescriptorSet], rows: &mut [f32]) -> Result<()> {
        self.run(|encoder| encoder.encode(sets, rows))
    }
}

impl CloudEncoder for Failover<Box<dyn CloudEncoder>> {
    fn encode(&self, clouds: &[Cloud], rows: &mut [f32]) -> Result<()> {
        self.run(|encoder| encoder.encode(clouds, rows))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Outcome = fn() -> Result<&'static str>;

    fn failover(gpu: Outcome) -> Failover<Outcome> {
        let health = Health { failed: AtomicBool::new(false), notices: Notices::default() };
        Failover { gpu: Some(gpu), cpu: || Ok("cpu"), health: Arc::new(health) }
    }

    #[test]
    fn a_device_error_moves_that_call_and_all_later_ones_to_the_cpu() {
        let backend = failover(|| Err(Error::Device("lost".into())));
        let encoder = Failover { health: backend.health.clone(), ..failover(|| Ok("gpu")) };
        assert_eq!(encoder.run(|call| call()).unwrap(), "gpu");
        assert_eq!(backend.run(|call| call()).unwrap(), "cpu");
        assert_eq!(encoder.run(|call| call()).unwrap(), "cpu");
        assert_eq!(*backend.health.notices.lock(), ["GPU: lost; the CPU took over"]);
    }

    #[test]
    fn a_bad_input_is_not_blamed_on_the_device() {
        let backend = failover(|| Err(Error::Input("all holes".into())));
        assert!(matches!(backend.run(|call| call()), Err(Error::Input(_))));
        assert!(backend.working_gpu().is_some());
    }
}
