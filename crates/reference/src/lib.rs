//! The plain float64 encoders that cfk-gpu's backends are checked against.
