//! Reloads the settings file when its text changes. A bad edit leaves the settings as they were.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::engine::model::words;
use crate::engine::settings::Settings;
use crate::service::cluster::Published;
use crate::text;

/// Reading the file, unlike watching it, also follows the swapped links of a mounted ConfigMap.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A new text must stand this long, since an editor may be half-way through writing it.
const SETTLE_TIME: Duration = Duration::from_millis(200);

/// Runs until nothing reads the settings any more.
pub async fn follow(path: PathBuf, settings: watch::Sender<Arc<Settings>>, published: Arc<Published>) {
    let (mut loaded, mut seen) = (None, None);
    while !settings.is_closed() {
        tokio::time::sleep(if seen == loaded { POLL_INTERVAL } else { SETTLE_TIME }).await;
        let file = path.clone();
        let read = tokio::task::spawn_blocking(move || text::read(&file).map_err(|error| format!("{error:#}")));
        let Ok(text) = read.await else { return };
        let has_settled = seen.replace(text.clone()).as_ref() == Some(&text);
        if !has_settled || seen == loaded {
            continue;
        }
        loaded.clone_from(&seen);
        let invalid = |cause| format!("the settings in {} are not valid: {cause}", text::name(&path));
        match text.and_then(|text| Settings::parse(&text).map_err(invalid)) {
            Ok(new) => {
                if new != **settings.borrow() {
                    tracing::info!("reloaded the settings in {}", text::name(&path));
                    settings.send_replace(Arc::new(new));
                }
                published.report(|status| status.settings_error = None);
            }
            Err(cause) => {
                let cause = words::one_line(&cause, 500);
                tracing::warn!("{cause}; keeping the old settings");
                published.report(|status| status.settings_error = Some(cause));
            }
        }
    }
}
