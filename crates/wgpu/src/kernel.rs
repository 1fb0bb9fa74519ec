//! Compiled shaders. Their bindings and launch values are read from the WGSL and given by name, so
//! there is no second copy of a layout to keep in step.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use cfk_core::Error;
use cfk_shaders::Shader;
use wgpu::{Buffer, BufferBindingType, BufferUsages};

use crate::device::{Gpu, Outcome, lock};

/// The kernels that have been compiled so far, by shader and entry point.
pub struct Kernels {
    bounds_checks: bool,
    compiled: Mutex<HashMap<(Shader, &'static str), Arc<Kernel>>>,
}

pub struct Kernel {
    pub pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    bindings: Vec<Binding>,
    /// The fields of `Launch` after `first`.
    launch: Vec<String>,
}

struct Binding {
    name: String,
    number: u32,
    kind: BufferBindingType,
}

/// A field of a shader's `Launch`, or one of its storage buffers.
#[derive(Clone)]
pub enum Argument {
    Word(u32),
    Buffer(Buffer),
}

pub type Arguments = Vec<(&'static str, Argument)>;

/// Names arguments as a struct literal names its fields.
macro_rules! arguments {
    ($($name:ident $(: $value:expr)?),* $(,)?) => {
        vec![$((stringify!($name), arguments!(@value $name $($value)?))),*]
    };
    (@value $name:ident) => { $crate::kernel::Argument::from($name) };
    (@value $name:ident $value:expr) => { $crate::kernel::Argument::from($value) };
}
pub(crate) use arguments;

impl Kernels {
    pub fn new(bounds_checks: bool) -> Self {
        Self { bounds_checks, compiled: Mutex::default() }
    }

    pub fn get(&self, gpu: &Gpu, shader: Shader, entry: &'static str) -> Outcome<Arc<Kernel>> {
        let mut compiled = lock(&self.compiled);
        if let Some(kernel) = compiled.get(&(shader, entry)) {
            return Ok(kernel.clone());
        }
        let compile = || Ok(Kernel::new(&gpu.device, &shader.source(), entry, self.bounds_checks));
        let kernel = Arc::new(gpu.guarded(compile)?);
        compiled.insert((shader, entry), kernel.clone());
        Ok(kernel)
    }
}

impl Kernel {
    fn new(device: &wgpu::Device, source: &str, entry: &str, bounds_checks: bool) -> Self {
        let checks = if bounds_checks {
            wgpu::ShaderRuntimeChecks::checked()
        } else {
            wgpu::ShaderRuntimeChecks::unchecked()
        };
        let descriptor = wgpu::ShaderModuleDescriptor {
            label: Some(entry),
            source: wgpu::ShaderSource::Wgsl(source.into()),
        };
        // SAFETY: every index and loop bound comes from sizes that this crate also allocates by.
        // No value of a pixel, descriptor or weight, not even NaN, moves one out of range.
        let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
        let bindings: Vec<Binding> = source.lines().filter_map(Binding::parse).collect();
        let entries = Vec::from_iter(bindings.iter().map(|binding| wgpu::BindGroupLayoutEntry {
            binding: binding.number,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: binding.kind,
                has_dynamic_offset: false,
                min_binding_size: None,
            },
            count: None,
        }));
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label: Some(entry),
            entries: &entries,
        });
        let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &[Some(&layout)],
            ..Default::default()
        });
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(entry),
            layout: Some(&pipeline_layout),
            module: &module,
            entry_point: Some(entry),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        });
        let launch = (source.lines().map(str::trim))
            .skip_while(|&line| line != "struct Launch {")
            .take_while(|&line| line != "}")
            .filter(|line| !line.starts_with("//"))
            .filter_map(|line| Some(line.split_once(':')?.0.to_owned()))
            .skip(1)
            .collect();
        Self { pipeline, layout, bindings, launch }
    }

    /// Binds the arguments for a dispatch that begins with workgroup `first`.
    pub fn bind(&self, gpu: &Gpu, first: usize, arguments: &Arguments) -> Outcome<wgpu::BindGroup> {
        let find = |name: &str| arguments.iter().find(|(given, _)| *given == name).map(|(_, a)| a);
        let missing = |name: &str| Error::Device(format!("a kernel was not given its `{name}`"));
        let mut words = vec![first as u32];
        for name in &self.launch {
            let Some(&Argument::Word(word)) = find(name) else { Err(missing(name))? };
            words.push(word);
        }
        let usage = BufferUsages::UNIFORM | BufferUsages::COPY_DST;
        let launch = gpu.filled("launch", bytemuck::cast_slice(&words), usage)?;
        let mut entries = Vec::new();
        for Binding { name, number, kind } in &self.bindings {
            let buffer = match (kind, find(name)) {
                (BufferBindingType::Uniform, _) => &launch,
                (_, Some(Argument::Buffer(buffer))) => buffer,
                _ => Err(missing(name))?,
            };
            entries.push(wgpu::BindGroupEntry {
                binding: *number,
                resource: buffer.as_entire_binding(),
            });
        }
        let descriptor =
            wgpu::BindGroupDescriptor { label: None, layout: &self.layout, entries: &entries };
        // Failing here keeps an invalid bind group out of a host's command encoder.
        gpu.guarded(|| Ok(gpu.device.create_bind_group(&descriptor)))
    }
}

impl Binding {
    fn parse(line: &str) -> Option<Self> {
        let (number, rest) = line.strip_prefix("@group(0) @binding(")?.split_once(") var<")?;
        let (space, rest) = rest.split_once("> ")?;
        let kind = match space {
            "uniform" => BufferBindingType::Uniform,
            _ => BufferBindingType::Storage { read_only: space.ends_with("read") },
        };
        Some(Self { name: rest.split_once(':')?.0.into(), number: number.parse().ok()?, kind })
    }
}

impl From<usize> for Argument {
    /// Counts and offsets fit, because no buffer is over 2 GiB.
    fn from(count: usize) -> Self {
        Self::Word(count as u32)
    }
}

impl From<bool> for Argument {
    fn from(flag: bool) -> Self {
        Self::Word(flag.into())
    }
}

impl From<f32> for Argument {
    fn from(value: f32) -> Self {
        Self::Word(value.to_bits())
    }
}

impl From<&Buffer> for Argument {
    fn from(buffer: &Buffer) -> Self {
        Self::Buffer(buffer.clone())
    }
}
