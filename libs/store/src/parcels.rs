//! Values of any size in a message.

use serde::{Serialize, de::DeserializeOwned};
use tender_proto::plan::Parcel;

use crate::{Error, Store, decode, encode};

/// Half of NATS's limit on a message. A blob costs disk syncs and stays for hours, so it is the last resort.
const MAX_INLINE_BYTES: usize = 4 << 20;

impl Store {
    /// The message that carries it must be sealed.
    pub async fn pack<T: Serialize>(&self, value: &T) -> Result<Parcel, Error> {
        let bytes = encode("a parcel", value)?;
        if bytes.len() <= MAX_INLINE_BYTES {
            return Ok(Parcel::Inline(bytes));
        }
        Ok(Parcel::Stored(self.put_blob(&bytes).await?))
    }

    pub async fn unpack<T: DeserializeOwned>(&self, parcel: &Parcel) -> Result<T, Error> {
        match parcel {
            Parcel::Inline(bytes) => decode("a parcel", bytes),
            Parcel::Stored(id) => self.decoded(id).await,
        }
    }
}
