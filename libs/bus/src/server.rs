//! The configuration of the NATS server.

use std::path::Path;

use serde_json::json;

use crate::connection::MAX_PAYLOAD;

/// A gateway that hangs draws its share of calls until it has missed three pings. Only a silent client gets any.
const PING_INTERVAL: &str = "20s";

/// All but who may connect, which is in `trust_file`. Every write is synced, since Terraform state cannot be rebuilt.
pub fn server_configuration(listen: &str, store: &Path, trust_file: &str) -> String {
    // The resolver keeps revocations. A server that missed one has it from the others within the interval.
    let accounts = json!(store.join("accounts").to_string_lossy());
    let (listen, store) = (json!(listen), json!(store.to_string_lossy()));
    format!(
        "listen: {listen}\nmax_payload: {MAX_PAYLOAD}\nping_interval: \"{PING_INTERVAL}\"\n\
         resolver {{\n  type: full\n  dir: {accounts}\n  interval: \"10s\"\n}}\n\
         jetstream {{\n  store_dir: {store}\n  sync_interval: always\n}}\ninclude {trust_file}\n"
    )
}

/// The part that makes the server refuse a client without TLS. The timeout allows for a whole fleet that comes back.
pub fn tls_configuration(certificate: &Path, key: &Path) -> String {
    let (certificate, key) = (json!(certificate.to_string_lossy()), json!(key.to_string_lossy()));
    format!("tls {{\n  cert_file: {certificate}\n  key_file: {key}\n  timeout: 10\n}}\n")
}
