//! Train, encode, predict and evaluate with Fisher vectors on GPU and CPU.
