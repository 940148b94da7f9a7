//! TLS to NATS. The certificate of the authority to trust follows the seed in the text of the credentials, where other
//! NATS clients ignore it. So a worker or a runner needs no second file.

use std::{
    io::{self, Write},
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use async_nats::{ConnectError, ConnectErrorKind, ConnectOptions, ReconnectToServer, Server};
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

use crate::Error;

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";
const MEND: &str = "NATS must have a certificate that has not expired, names this host, and comes from the authority \
                    in the credentials; `tender certificates` issues one";

/// The certificates in the text of credentials, as PEM.
pub fn authority_of(credentials: &str) -> Option<&str> {
    credentials.get(credentials.find(BEGIN)?..credentials.rfind(END)? + END.len())
}

/// The same credentials, trusting `authority` in place of any other.
pub fn with_authority(credentials: &str, authority: &str) -> String {
    let identity = credentials.split(BEGIN).next().unwrap_or_default();
    format!("{}\n\n{}\n", identity.trim_end(), authority.trim())
}

/// Requires TLS if the credentials hold an authority, and then trusts no other. The client has one hook for
/// reconnecting, which this needs too, so it also takes what may `choose` the next server.
pub(crate) fn secure(
    options: ConnectOptions,
    credentials: &str,
    choose: impl Fn(&[Server]) -> Option<ReconnectToServer> + Send + Sync + 'static,
) -> io::Result<ConnectOptions> {
    if !credentials.contains(BEGIN) {
        return Ok(options.reconnect_to_server_callback(move |servers, _| std::future::ready(choose(&servers))));
    }
    let authority = authority_of(credentials).filter(|authority| is_sound(authority));
    let authority = authority.ok_or_else(|| io::Error::other("the certificate in the credentials is damaged"))?;
    // Given anything but a path, the NATS client also loads the system's roots, and fails if one cannot be read.
    let (mut file, path) = scratch_file()?;
    file.write_all(authority.as_bytes())?;
    let told = AtomicBool::new(false);
    // The client tries again for ever, and this is the only place where it says why it failed.
    Ok(options.require_tls(true).add_root_certificates(path).reconnect_to_server_callback(move |servers, _| {
        let _read_on_each_attempt = &file;
        let mut errors = servers.iter().filter_map(|server| server.last_error.as_ref());
        let cause = errors.find(|error| error.contains("certificate") || error.contains("TLS"));
        let was_told = told.swap(cause.is_some(), Ordering::Relaxed);
        if let Some(cause) = cause.filter(|_| !was_told) {
            tracing::error!("cannot connect to NATS again with TLS: {}; {MEND}", own_words(cause));
        }
        std::future::ready(choose(&servers))
    }))
}

fn is_sound(authority: &str) -> bool {
    let mut roots = RootCertStore::empty();
    CertificateDer::pem_slice_iter(authority.as_bytes()).all(|read| read.is_ok_and(|one| roots.add(one).is_ok()))
        && !roots.is_empty()
}

/// In memory, since a runner's image may have no folder to write to.
#[cfg(target_os = "linux")]
fn scratch_file() -> io::Result<(impl Write + Send + Sync + 'static, PathBuf)> {
    let file = rustix::fs::memfd_create("authority", rustix::fs::MemfdFlags::CLOEXEC)?;
    let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file));
    Ok((std::fs::File::from(file), path.into()))
}

#[cfg(not(target_os = "linux"))]
fn scratch_file() -> io::Result<(impl Write + Send + Sync + 'static, PathBuf)> {
    let file = tempfile::NamedTempFile::new()?;
    let path = file.path().into();
    Ok((file, path))
}

/// After a semicolon the NATS client names options of its own, which a user cannot set.
fn own_words(error: &str) -> &str {
    error.split(';').next().unwrap_or(error)
}

/// The error to give up with, if connecting failed on TLS. Waiting would not mend that.
pub(crate) fn failure(url: &str, error: &ConnectError) -> Option<Error> {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let mut inner = causes.filter_map(|cause| cause.downcast_ref::<io::Error>()?.get_ref());
    let cause = match inner.find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
        Some(cause) => cause.to_string(),
        None if error.kind() == ConnectErrorKind::Tls => own_words(&error.to_string()).into(),
        None => return None,
    };
    Some(Error::Unsuitable(format!("cannot connect to NATS at {url} with TLS: {cause}; {MEND}")))
}
