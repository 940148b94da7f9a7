//! Writing and reading a backup's frames, under one keyed hash.

use std::io::{ErrorKind, Read, Write};

use blake3::Hasher;
use tender_proto::backup::{Frame, MAGIC};
use tender_seal::Keyring;

use super::Error;

/// Above NATS's largest message.
const MAX_FRAME_BYTES: usize = 65 << 20;

fn hasher(keys: &Keyring) -> Hasher {
    Hasher::new_keyed(&keys.hashing_key("backup"))
}

pub struct Writer<W>(W, Hasher);

impl<W: Write> Writer<W> {
    pub fn begin(mut file: W, keys: &Keyring) -> Result<Self, Error> {
        file.write_all(MAGIC)?;
        Ok(Self(file, hasher(keys)))
    }

    pub fn put(&mut self, frame: &Frame) -> Result<(), Error> {
        let bytes = crate::encode("a backup", frame)?;
        let too_large = |_| crate::Error::TooLarge { size: bytes.len(), limit: MAX_FRAME_BYTES };
        for part in [&u32::try_from(bytes.len()).map_err(too_large)?.to_be_bytes()[..], &bytes] {
            self.0.write_all(part)?;
            self.1.update(part);
        }
        Ok(())
    }

    pub fn end(mut self) -> Result<(), Error> {
        self.put(&Frame::End { hash: self.1.finalize().to_string() })?;
        Ok(self.0.flush()?)
    }
}

pub struct Reader<R>(R, Hasher);

impl<R: Read> Reader<R> {
    pub fn begin(file: R, keys: &Keyring) -> Result<Self, Error> {
        let mut reader = Self(file, hasher(keys));
        match reader.bytes(MAGIC.len()) {
            Ok(start) if start == MAGIC => Ok(reader),
            Ok(_) | Err(Error::Damaged) => Err(Error::Foreign),
            Err(error) => Err(error),
        }
    }

    /// No frame is known to be genuine until this has given `None`.
    pub fn next(&mut self) -> Result<Option<Frame>, Error> {
        let (so_far, length) = (self.1.finalize(), self.bytes(4)?);
        let bytes = self.bytes(length.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))?;
        self.1.update(&length).update(&bytes);
        match crate::decode("the backup", &bytes)? {
            Frame::End { .. } if self.bytes(1).is_ok() => Err(Error::Damaged),
            Frame::End { hash } if hash.parse::<blake3::Hash>().is_ok_and(|hash| hash == so_far) => Ok(None),
            Frame::End { .. } => Err(Error::Unauthentic),
            frame => Ok(Some(frame)),
        }
    }

    fn bytes(&mut self, count: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = (count <= MAX_FRAME_BYTES).then(|| vec![0; count]).ok_or(Error::Damaged)?;
        match self.0.read_exact(&mut bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(Error::Damaged),
            read => Ok(read.map(|()| bytes)?),
        }
    }
}

#[cfg(test)]
mod tests {
    use tender_proto::backup::Message;

    use super::*;

    #[test]
    fn no_cut_and_no_changed_byte_goes_unnoticed() {
        let (keys, mut file) = (Keyring::parse(&Keyring::generate().unwrap()).unwrap(), Vec::new());
        let message = Message { subject: "a".into(), sequence: 1, headers: [].into(), payload: "task".into() };
        let mut writer = Writer::begin(&mut file, &keys).unwrap();
        writer.put(&Frame::Message(message.clone())).unwrap();
        writer.end().unwrap();
        let read = |bytes: &[u8]| {
            let mut reader = Reader::begin(bytes, &keys)?;
            std::iter::from_fn(|| reader.next().transpose()).collect::<Result<Vec<_>, _>>()
        };
        assert_eq!(read(&file).unwrap(), [Frame::Message(message)]);
        assert!(read(&[&file[..], b"\n"].concat()).is_err());
        for place in 0..file.len() {
            let mut changed = file.clone();
            changed[place] ^= 0x81;
            assert!(read(&changed).is_err() && read(&file[..place]).is_err(), "{place}");
        }
    }
}
