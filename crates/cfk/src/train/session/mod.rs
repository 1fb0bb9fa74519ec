//! What the trainings of one job share: the checked inputs, the devices and the folder of finished work.

pub(crate) mod inventory;
pub(crate) mod placement;
pub(crate) mod state;
pub(crate) mod store;
pub(crate) mod unchanged;
pub(crate) mod work;
