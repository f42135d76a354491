//! What a pod's hostPath volumes say about the node plugin that it supplies.

use crate::engine::model::Text;

/// Monitors mount these paths too, so each is a hint and no proof.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PluginPath {
    /// The kubelet's `plugins_registry`, where CSI and DRA drivers register.
    Registry,
    /// A folder under the kubelet's `plugins`, often named after the driver.
    Driver(Text),
    Cdi,
    DevicePlugins,
    CniConfig,
    RuntimeConfig,
}

impl PluginPath {
    /// Goes by the path's ending, since the kubelet's root varies.
    pub fn of(host_path: &str) -> Option<Self> {
        let steps: Vec<&str> = host_path.split('/').filter(|step| !step.is_empty()).collect();
        Some(match steps[..] {
            [.., "plugins_registry"] => Self::Registry,
            [.., "device-plugins"] => Self::DevicePlugins,
            [.., "plugins", driver] => Self::Driver(driver.into()),
            [.., "run", "cdi"] => Self::Cdi,
            [.., "cni", "net.d"] => Self::CniConfig,
            [.., "etc", "containerd" | "crio"] => Self::RuntimeConfig,
            _ => return None,
        })
    }
}
