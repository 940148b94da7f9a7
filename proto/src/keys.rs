//! What each process that holds the keys says about them, so that a rotation can wait for all.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

/// How long a holder's word is kept. One that is silent for longer counts as gone.
pub const HOLDER_LIFETIME: Duration = Duration::from_secs(30);

/// It names keys only by their ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub name: String,
    pub known: BTreeSet<String>,
    /// No write of its own under any other key is still under way.
    pub seals_with: String,
    /// How long it counts on a blob that nothing names. Absent for a version that counts on it for ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blob_grace: Option<Duration>,
}
