//! The command and the library, used as their users use them, on generated files.

mod faults;
mod frames;
mod library;
mod protocols;
mod resuming;
mod sandbox;
mod sets;
