//! An installation's certificate authority, and the certificates of NATS and the API.

use std::{net::IpAddr, sync::Arc};

use anyhow::{Context, Result, ensure};
use jiff::{ToSpan, civil::Date};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PKCS_ECDSA_P256_SHA256,
};
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use tender_bus::tls;

use super::{
    hosts::{self, Host},
    installation::{CONTROL_CREDENTIALS, Installation, SYSTEM_CREDENTIALS},
};
use crate::settings::read;

pub const AUTHORITY: &str = "ca.crt";
pub const AUTHORITY_KEY: &str = "ca.key";
/// Each a certificate and its key.
pub const NATS: [&str; 2] = ["nats.crt", "nats.key"];
pub const API: [&str; 2] = ["api.crt", "api.key"];
const AUTHORITY_YEARS: i64 = 20;
/// Apple's systems refuse a server's certificate of more than 825 days, whoever signed it.
const SERVER_YEARS: i64 = 2;

pub struct Issued {
    pub hosts: Vec<Host>,
    pub expires: Date,
}

impl Installation {
    pub fn has_authority(&self) -> bool {
        self.path(AUTHORITY).exists()
    }

    /// The certificate goes last, so an interrupted start is begun again.
    pub fn make_authority(&self) -> Result<()> {
        let key = new_key()?;
        let mut params = authority(&key);
        set_lifetime(&mut params, AUTHORITY_YEARS)?;
        let certificate = params.self_signed(&key)?.pem();
        self.write(AUTHORITY_KEY, &key.serialize_pem())?;
        for name in [CONTROL_CREDENTIALS, SYSTEM_CREDENTIALS] {
            self.write(name, &tls::with_authority(&read(&self.path(name))?, &certificate))?;
        }
        self.write(AUTHORITY, &certificate)
    }

    /// New keys and certificates for NATS and the API, for loopback, the names that they had, and `more`.
    pub fn issue_certificates(&self, more: impl IntoIterator<Item = Host>) -> Result<Issued> {
        let (key_file, hosts) = (self.path(AUTHORITY_KEY), hosts::known_and(self, more)?);
        let key = KeyPair::from_pem(&read(&key_file)?).ok();
        let key = key.with_context(|| format!("{} is not a key as `tender init` writes it", key_file.display()))?;
        let issuer = Issuer::new(authority(&key), key);
        let mut params = CertificateParams::new(hosts.iter().map(Host::to_string).collect::<Vec<_>>())?;
        let expires = set_lifetime(&mut params, SERVER_YEARS)?;
        (params.is_ca, params.use_authority_key_identifier_extension) = (IsCa::ExplicitNoCa, true);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        // The servers of a NATS cluster show their certificates when they dial each other.
        let (serves, dials) = (ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth);
        for (name, [certificate_file, key_file], usages) in
            [("Tender's NATS", NATS, vec![serves.clone(), dials]), ("Tender's API", API, vec![serves])]
        {
            params.extended_key_usages = usages;
            params.distinguished_name.push(DnType::CommonName, name);
            let key = new_key()?;
            let certificate = params.signed_by(&key, &issuer)?;
            self.check(certificate.der())?;
            self.write(key_file, &key.serialize_pem())?;
            self.write(certificate_file, &certificate.pem())?;
        }
        hosts::remember(self, &hosts)?;
        Ok(Issued { hosts, expires })
    }

    /// A certificate that no client would take must not replace one that works.
    fn check(&self, certificate: &CertificateDer) -> Result<()> {
        let (file, mut roots) = (self.path(AUTHORITY), RootCertStore::empty());
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(read(&file)?.as_bytes()).flatten());
        let name = ServerName::from(IpAddr::from([127, 0, 0, 1]));
        let provider = CryptoProvider::get_default().context("this program has chosen no cryptography for TLS")?;
        let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build();
        ensure!(
            verifier.is_ok_and(|it| it.verify_server_cert(certificate, &[], &name, &[], UnixTime::now()).is_ok()),
            "{} and {AUTHORITY_KEY} are not a pair that `tender init` made; restore them",
            file.display()
        );
        Ok(())
    }
}

/// P-256 is the cheapest for a server to sign with when a whole fleet connects.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}

/// The name follows from the key, so the key alone is enough to issue with, and no two installations share a name.
fn authority(key: &KeyPair) -> CertificateParams {
    let mut params = CertificateParams::default();
    let id: String = params.key_identifier(key).iter().take(6).map(|byte| format!("{byte:02x}")).collect();
    params.distinguished_name.push(DnType::CommonName, format!("Tender CA {id}"));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

/// It begins yesterday, for clocks that are behind. Gives the day on which it ends.
fn set_lifetime(params: &mut CertificateParams, years: i64) -> Result<Date> {
    let today = jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).date();
    let end = today.checked_add(years.years())?;
    let time =
        |day: Date| rcgen::date_time_ymd(day.year().into(), day.month().unsigned_abs(), day.day().unsigned_abs());
    (params.not_before, params.not_after) = (time(today.yesterday()?), time(end));
    Ok(end)
}
