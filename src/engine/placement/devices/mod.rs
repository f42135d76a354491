//! Dynamic resource allocation (DRA), as the scheduler does it: which devices of a node a pod's claims would get.

mod allocator;
mod cel_library;
mod claims;
mod inventory;
mod scheduler_bugs;
mod selector;
mod shortfall;
mod usage;

pub use allocator::{allocate, has_counters, may_meet_error};
pub use claims::{ClaimSource, PodClaims, UnallocatedClaim, supplying_class, uses_devices};
pub use inventory::{DeviceInventory, NodeDevice, NodeDevices};
pub use selector::DeviceSelector;
pub use shortfall::{Reason, Shortfall, quote_selector};
pub use usage::{DeviceUsage, NodeCopy};
