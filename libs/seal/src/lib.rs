//! The control plane's keys: sealing with XChaCha20-Poly1305, and keyed hashes with BLAKE3.

mod file;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{PoisonError, RwLock, RwLockReadGuard},
};

use bytes::Bytes;
use chacha20poly1305::{
    XChaCha20Poly1305,
    aead::{Aead, KeyInit, Payload},
};
use data_encoding::HEXLOWER;
pub use file::KeyFile;
use serde::{Deserialize, Serialize};
use tender_proto::codec;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The parser's own message is dropped, since it quotes the file.
    #[error("the key file is not as `tender init` writes it")]
    KeyFile,
    #[error("cannot read {}", path.display())]
    Unreadable { path: PathBuf, source: std::io::Error },
    #[error("the key file now has another hashing key, and so is another installation's; put this one's back")]
    Foreign,
    #[error("the key file lacks the current key {0}; put it back")]
    Lacks(String),
    #[error("the system gave no random bytes: {0}")]
    Random(getrandom::Error),
    #[error(
        "{context} is sealed with key {key}, which is not in the key file; \
         put it back if it was retired, or use this installation's key file"
    )]
    UnknownKey { context: String, key: String },
    #[error("{context} does not match its seal: it was damaged or moved")]
    Broken { context: String },
    #[error("cannot read or write the seal of {context}")]
    Envelope { context: String, source: codec::Error },
}

pub struct Keyring {
    /// Where to read the keys again.
    path: Option<PathBuf>,
    held: RwLock<Held>,
}

struct Held {
    file: KeyFile,
    current: String,
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    key: String,
    nonce: Bytes,
    data: Bytes,
}

impl Keyring {
    /// The text of a new key file.
    pub fn generate() -> Result<String, Error> {
        KeyFile::generate()?.text()
    }

    pub fn parse(text: &str) -> Result<Self, Error> {
        Ok(Self::holding(KeyFile::parse(text)?, None))
    }

    /// Keys that follow their file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Ok(Self::holding(KeyFile::read(path)?, Some(path.into())))
    }

    fn holding(file: KeyFile, path: Option<PathBuf>) -> Self {
        Self { path, held: RwLock::new(Held { current: file.newest().into(), file }) }
    }

    fn held(&self) -> RwLockReadGuard<'_, Held> {
        self.held.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the keys that the file has now, unless they could not open what this process seals.
    pub fn reload(&self) -> Result<(), Error> {
        self.reload_and_use(None)
    }

    /// Seals with this key from now on.
    pub fn seal_with(&self, id: &str) -> Result<(), Error> {
        self.reload_and_use(Some(id)).or_else(|error| {
            let mut held = self.held.write().unwrap_or_else(PoisonError::into_inner);
            held.file.sealing.contains_key(id).then(|| held.current = id.into()).ok_or(error)
        })
    }

    fn reload_and_use(&self, id: Option<&str>) -> Result<(), Error> {
        let read = self.path.as_deref().map(KeyFile::read).transpose()?;
        let mut held = self.held.write().unwrap_or_else(PoisonError::into_inner);
        let (file, current) = (read.unwrap_or_else(|| held.file.clone()), id.unwrap_or(&held.current).to_owned());
        if file.hashing != held.file.hashing {
            return Err(Error::Foreign);
        }
        let changed = |key| held.file.sealing.get(&current).is_some_and(|before| before != key);
        if file.sealing.get(&current).is_none_or(changed) {
            return Err(Error::Lacks(current));
        }
        *held = Held { file, current };
        Ok(())
    }

    pub fn ids(&self) -> BTreeSet<String> {
        self.held().file.ids().cloned().collect()
    }

    /// The id of the key that seals.
    pub fn current(&self) -> String {
        self.held().current.clone()
    }

    /// A hashing key of its own for each purpose, so that a hash from one place means nothing in another.
    pub fn hashing_key(&self, purpose: &str) -> [u8; 32] {
        blake3::keyed_hash(&self.held().file.hashing.0, purpose.as_bytes()).into()
    }

    pub fn hash(&self, purpose: &str, bytes: &[u8]) -> String {
        blake3::keyed_hash(&self.hashing_key(purpose), bytes).to_hex().to_string()
    }

    /// `context` is where the bytes will be kept. They open nowhere else.
    pub fn seal(&self, context: &str, plain: &[u8]) -> Result<Bytes, Error> {
        self.seal_under(&self.current(), context, plain)
    }

    pub fn seal_under(&self, id: &str, context: &str, plain: &[u8]) -> Result<Bytes, Error> {
        let nonce = random::<24>()?;
        let payload = Payload { msg: plain, aad: context.as_bytes() };
        let data = self.cipher(context, id)?.encrypt(&nonce.into(), payload);
        let data = data.map_err(|_| Error::Broken { context: context.into() })?.into();
        let envelope = Envelope { key: id.into(), nonce: Bytes::copy_from_slice(&nonce), data };
        codec::encode(&envelope).map_err(|source| Error::Envelope { context: context.into(), source })
    }

    pub fn open(&self, context: &str, sealed: &[u8]) -> Result<Vec<u8>, Error> {
        let broken = || Error::Broken { context: context.into() };
        let envelope = Envelope::read(context, sealed)?;
        let nonce = <[u8; 24]>::try_from(&envelope.nonce[..]).map_err(|_| broken())?;
        let payload = Payload { msg: &envelope.data, aad: context.as_bytes() };
        self.cipher(context, &envelope.key)?.decrypt(&nonce.into(), payload).map_err(|_| broken())
    }

    fn cipher(&self, context: &str, id: &str) -> Result<XChaCha20Poly1305, Error> {
        let held = || self.held().file.sealing.get(id).copied();
        // A process that was paused may meet a key before it has looked at the file. The file may then lack the key
        // that it last sealed with, so this one is only borrowed.
        let key = held().or_else(|| KeyFile::read(self.path.as_ref()?).ok()?.sealing.get(id).copied());
        let key = key.ok_or_else(|| Error::UnknownKey { context: context.into(), key: id.into() })?;
        Ok(XChaCha20Poly1305::new(&key.0.into()))
    }
}

impl Envelope {
    fn read(context: &str, sealed: &[u8]) -> Result<Self, Error> {
        codec::decode(sealed).map_err(|source| Error::Envelope { context: context.into(), source })
    }
}

/// The id of the key that these bytes were sealed with.
pub fn key_of(context: &str, sealed: &[u8]) -> Result<String, Error> {
    Ok(Envelope::read(context, sealed)?.key)
}

/// 256 random bits as text.
pub fn random_token() -> Result<String, Error> {
    Ok(HEXLOWER.encode(&random::<32>()?))
}

fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(Error::Random)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keyring() -> Keyring {
        Keyring::parse(&Keyring::generate().unwrap()).unwrap()
    }

    #[test]
    fn sealed_bytes_open_only_in_their_place_whole_and_with_their_key() {
        let keys = keyring();
        let sealed = keys.seal("here", b"hunter2").unwrap();
        assert!(!sealed.windows(7).any(|window| window == b"hunter2"));
        assert_eq!(keys.open("here", &sealed).unwrap(), b"hunter2");
        assert!(matches!(keys.open("there", &sealed), Err(Error::Broken { .. })));
        assert!(matches!(keyring().open("here", &sealed), Err(Error::UnknownKey { .. })));

        let mut damaged = sealed.to_vec();
        *damaged.last_mut().unwrap() ^= 1;
        assert!(matches!(keys.open("here", &damaged), Err(Error::Broken { .. })));
    }

    #[test]
    fn keys_follow_their_file_but_never_into_one_that_would_lose_data() {
        let (folder, mut file) = (tempfile::tempdir().unwrap(), KeyFile::generate().unwrap());
        let path = folder.path().join("keys.toml");
        let save = |text: String| std::fs::write(&path, text).unwrap();
        save(file.text().unwrap());
        let (keys, old) = (Keyring::read(&path).unwrap(), file.newest().to_owned());
        let sealed = keys.seal("here", b"old").unwrap();

        let new = file.add().unwrap();
        save(format!("\u{feff}# saved on Windows\n{}", file.text().unwrap()).replace('\n', "\r\n"));
        let newer = Keyring::read(&path).unwrap().seal("here", b"new").unwrap();
        assert_eq!(keys.open("here", &newer).unwrap(), b"new");
        keys.reload().unwrap();
        assert_eq!((keys.current(), keys.ids().len()), (old.clone(), 2));

        assert_eq!(file.remove(&new, &new), None);
        let line = file.remove(&old, &new).unwrap();
        let other_key = format!("{}{old} = '{}'", file.text().unwrap(), random_token().unwrap());
        for wrong in [String::new(), Keyring::generate().unwrap(), other_key, file.text().unwrap()] {
            save(wrong);
            assert!(keys.reload().is_err());
            assert_eq!(keys.open("here", &sealed).unwrap(), b"old");
        }
        keys.seal_with(&new).unwrap();
        assert_eq!(key_of("here", &keys.seal("here", b"").unwrap()).unwrap(), new);
        assert!(matches!(keys.open("here", &sealed), Err(Error::UnknownKey { .. })));
        save(file.text().unwrap() + &line);
        assert_eq!(keys.open("here", &sealed).unwrap(), b"old");
    }

    #[test]
    fn a_hash_depends_on_the_key_and_the_purpose() {
        let keys = keyring();
        assert_eq!(keys.hash("a", b"x"), keys.hash("a", b"x"));
        assert_ne!(keys.hash("a", b"x"), keys.hash("b", b"x"));
        assert_ne!(keys.hash("a", b"x"), keyring().hash("a", b"x"));
    }
}
