//! Trouble that is no producer's doing. It gets no healthy producer aborted, and puts off only the aborts of
//! producers that it could have touched.

pub mod balancers;
mod leaders;
mod recurring;
