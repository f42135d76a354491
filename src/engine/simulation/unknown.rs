//! Something on a pod's way that the simulator does not model. `model::understood` lists what it does.

use std::fmt;

use crate::engine::model::{Key, Kind, Text, words};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unknown {
    Field(Text),
    Finalizer(Text),
    Gate(Text),
    /// A kind that could not be read in full.
    Kind(Text),
    /// With the owner's kind.
    Owner(Text),
    Pdb(Key),
    Scheduler(Text),
    Webhook(Text),
}

impl Unknown {
    pub fn kind(kind: Kind) -> Self {
        Self::Kind(kind.text().clone())
    }

    /// As the setting `assume` names it.
    pub fn name(&self) -> String {
        match self {
            Self::Field(name) => format!("field/{name}"),
            Self::Finalizer(name) => format!("finalizer/{name}"),
            Self::Gate(name) => format!("gate/{name}"),
            Self::Kind(name) => format!("kind/{name}"),
            Self::Owner(name) => format!("owner/{name}"),
            Self::Pdb(key) => format!("pdb/{}/{}", key.namespace, key.name),
            Self::Scheduler(name) => format!("scheduler/{name}"),
            Self::Webhook(name) => format!("webhook/{name}"),
        }
    }
}

impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |name: &Text| words::one_line(name, 260);
        match self {
            Self::Field(name) => write!(f, "the field {} is not modelled", short(name)),
            Self::Finalizer(name) => write!(f, "the finalizer {} may hold up the deletion", short(name)),
            Self::Gate(name) => write!(f, "the scheduling gate {} holds a new pod until it is removed", short(name)),
            Self::Kind(name) => write!(f, "{name} objects were not read"),
            Self::Owner(name) => write!(f, "it is not known whether a {} recreates a deleted pod", short(name)),
            Self::Pdb(key) => write!(f, "an operator manages PDB {}/{}, and may change it", key.namespace, key.name),
            Self::Scheduler(name) => write!(f, "the scheduler {} is not modelled", short(name)),
            Self::Webhook(name) => write!(f, "the admission webhook {} may refuse the request", short(name)),
        }
    }
}
