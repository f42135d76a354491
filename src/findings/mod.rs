//! The rules, one file each, and the fixes that they offer.

mod finding;

pub use finding::{Finding, Fix, Ignored};

crate::model::named_enum! {
    /// A workload's standing under one policy.
    pub enum Verdict {
        /// Its constraints keep it on the policy's nodes, or it reaches every node that it should.
        Compliant = "compliant",
        /// Nothing makes its next pod comply.
        Lucky = "lucky",
        /// It runs outside the policy's nodes or could only run there, or it misses nodes that it should be on.
        Outside = "outside",
        /// An exclusive policy does not cover it, and it runs on that policy's nodes or is pinned to them.
        Intruder = "intruder",
    }
}
