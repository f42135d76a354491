//! What the resilience and capacity tables share: both are worked out in the background, for the present only.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::{Error, Moment, Reader};
use crate::service::{Table, Tables};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TableAge {
    /// The moment of the cluster that the table is worked out from.
    #[schema(format = DateTime)]
    pub as_of: String,
    /// The cluster has changed since, and a new table will follow.
    pub behind: bool,
}

pub async fn latest<T: Send + Sync + 'static>(
    reader: &Reader,
    moment: Moment,
    tables: fn(&Reader) -> Result<&Tables<T>, Error>,
) -> Result<(Moment, Arc<Table<T>>), Error> {
    let moment = moment.live()?;
    if moment.at.is_some() {
        return Err(Error::bad_request("at: this table is known for the present only"));
    }
    let not_ready = || Error::unavailable("Bayplan is still working this out. Try again in a moment.");
    Ok((moment, tables(reader)?.soon().await.ok_or_else(not_ready)?))
}
