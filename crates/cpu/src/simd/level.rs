//! The instruction sets that the kernels are compiled for.

use fearless_simd::Level;

/// A set of vector instructions that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel {
    name: &'static str,
    pub(crate) level: Level,
    /// Whether there are registers for 18 vectors of 512 bits, and so for wider product tiles.
    pub(crate) wide: bool,
    /// Set by tests alone, so that mixtures too small to gain from pruning exercise it.
    pub(crate) always_prunes: bool,
}

impl SimdLevel {
    /// The fastest level.
    pub fn best() -> Self {
        Self::available()[0]
    }

    /// The levels that can run here, fastest first.
    pub fn available() -> Vec<Self> {
        let best = Level::new();
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        let levels = [
            ("avx512", best.as_avx512().map(Level::Avx512)),
            ("avx2", best.as_avx2().map(Level::Avx2)),
            ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
            ("baseline", Some(Level::baseline())),
        ];
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        let levels =
            [(if cfg!(target_arch = "aarch64") { "neon" } else { "baseline" }, Some(best))];
        levels
            .into_iter()
            .filter_map(|(name, level)| {
                Some(Self { name, level: level?, wide: name == "avx512", always_prunes: false })
            })
            .collect()
    }

    /// `avx512`, `avx2`, `sse4.2`, `neon` or `baseline`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Whether dot products of 16-bit integers are faster than those of float32.
    pub(crate) fn has_integer_dot(self) -> bool {
        matches!(self.name, "avx512" | "avx2") && cfg!(target_arch = "x86_64")
    }

    #[cfg(test)]
    pub(crate) fn always_pruning(self) -> Self {
        Self { always_prunes: true, ..self }
    }

    #[cfg(test)]
    pub(crate) fn with_wide_tiles(self) -> Self {
        Self { wide: true, ..self }
    }
}
