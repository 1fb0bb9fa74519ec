//! The command and the library, used as their users use them, on generated files.

#[cfg(unix)]
mod browser;
mod detect;
mod devices;
mod faults;
mod frames;
mod library;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(unix)]
mod pages;
mod protocols;
mod released;
mod reports;
mod resuming;
mod sandbox;
mod segments;
mod sets;
mod stored;
mod teaching;
mod tuned;
mod understood;
mod uneven;
