//! The choice of device.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use cfk_cpu::CpuBackend;

use crate::{Backend, Precision, Result};

/// A device that is ready for work. It is cheap to clone and can be shared between threads.
///
/// CPU work runs on the current rayon pool, so `ThreadPool::install` bounds its threads.
#[derive(Clone)]
pub struct Engine {
    pub(crate) backend: Arc<dyn Backend>,
    precision: Precision,
    notices: Notices,
}

/// Which device to work on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Device {
    /// A hardware GPU if there is one, and the CPU otherwise or from the moment that it fails.
    #[default]
    Auto,
    /// A GPU, even one that is emulated in software.
    Gpu,
    /// The CPU.
    Cpu,
}

impl Engine {
    /// Opens a device. A hardware GPU is first checked against the CPU on a small input.
    pub fn new(device: Device, precision: Precision) -> Result<Self> {
        let notices = Notices::default();
        let cpu = Arc::new(CpuBackend::new(precision));
        let backend: Arc<dyn Backend> = match device {
            #[cfg(feature = "gpu")]
            Device::Auto => crate::failover::open_or(cpu, precision, &notices),
            #[cfg(feature = "gpu")]
            Device::Gpu => crate::failover::open(&*cpu, precision, &notices)?,
            #[cfg(not(feature = "gpu"))]
            Device::Gpu => {
                return Err(crate::Error::Device("this build lacks the feature `gpu`".into()));
            }
            _ => cpu,
        };
        Ok(Self { backend, precision, notices })
    }

    /// Wraps a backend that the caller opened at `precision`, such as one on its own GPU device.
    pub fn with_backend(backend: impl Backend + 'static, precision: Precision) -> Self {
        Self { backend: Arc::new(backend), precision, notices: Notices::default() }
    }

    /// The kernels, for callers that need single stages.
    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// How far vectors may stray from the exact ones.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// What the user should hear about the device since the last call, such as that it failed.
    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.notices.lock())
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Engine").field(&self.backend.name()).finish()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Notices(Arc<Mutex<Vec<String>>>);

impl Notices {
    pub fn lock(&self) -> impl std::ops::DerefMut<Target = Vec<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
