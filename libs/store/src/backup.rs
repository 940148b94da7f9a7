//! Copying an installation into a file, and from that into an empty NATS.

mod file;
mod restore;
mod take;

pub use self::restore::restore;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] crate::Error),
    #[error(transparent)]
    File(#[from] std::io::Error),
    #[error("it is not a backup that `tender backup` has written")]
    Foreign,
    #[error("it is cut short or damaged; use another backup")]
    Damaged,
    #[error("it has been changed, or is another installation's; check keys_file")]
    Unauthentic,
    #[error("this NATS holds an installation with resources; restore into an empty one")]
    Occupied,
    #[error(
        "it is the backup of another installation, or of this one before NATS lost its data; restore it, or name \
        another file"
    )]
    Precious,
    #[error("{0} still runs; stop every service of the control plane first")]
    InUse(String),
}

impl From<tender_bus::Error> for Error {
    fn from(error: tender_bus::Error) -> Self {
        Error::Store(error.into())
    }
}

impl From<tender_seal::Error> for Error {
    fn from(error: tender_seal::Error) -> Self {
        Error::Store(error.into())
    }
}
