//! Finding ids in bytes without decoding them, so that no field can be forgotten, not even a later version's.

const ID_DIGITS: usize = 64;
/// An id that is cut by the end of a chunk is found if this much is read again with the next.
pub const OVERLAP: usize = ID_DIGITS + 16;
/// As MessagePack has them before an id: the fields that name something large or common, which names nothing itself.
/// What any other field names is read and searched in turn.
const DEAD_ENDS: [&[u8]; 6] = [
    b"\xa6bundle\xd9\x40",
    b"\xa3key\xd9\x40",
    b"\xa5files\xd9\x40",
    b"\xa6folder\xd9\x40",
    b"\xa5chart\xd9\x40",
    b"\xa6source\xd9\x40",
];

/// The start of an id. If two share it, a blob is kept that could have gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Stem(u64);

impl Stem {
    pub fn of(id: &str) -> Option<Self> {
        let id = Some(id).filter(|id| id.len() == ID_DIGITS && id.bytes().all(is_digit))?;
        u64::from_str_radix(&id[..16], 16).ok().map(Self)
    }
}

/// Text that may be a blob's id, or the hash of an artifact's piece.
#[derive(Debug, PartialEq)]
pub struct Name<'a> {
    pub id: &'a str,
    pub leads_on: bool,
}

fn is_digit(byte: u8) -> bool {
    matches!(byte, b'0'..=b'9' | b'a'..=b'f')
}

/// The start of each run of digits that is long enough. A small number after an id looks like one more digit.
pub fn names_in(bytes: &[u8]) -> impl Iterator<Item = Name<'_>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        loop {
            let window = bytes.get(start..start + ID_DIGITS)?;
            if let Some(stop) = window.iter().rposition(|byte| !is_digit(*byte)) {
                start += stop + 1;
                continue;
            }
            let leads_on = !DEAD_ENDS.iter().any(|field| bytes[..start].ends_with(field));
            start += bytes[start..].iter().take_while(|byte| is_digit(**byte)).count();
            return Some(Name { id: str::from_utf8(window).ok()?, leads_on });
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_id_is_found_in_any_field_and_only_known_dead_ends_are_not_followed() {
        let [a, b, c, d] = ["a", "b", "c", "0"].map(|digit| digit.repeat(64));
        let value = json!([{"bundle": a}, {"later": [b, 0x61, "f".repeat(63)]}, {&c: 0x30}, format!("in a text: {d}")]);
        let bytes = crate::encode("a value", &value).unwrap();
        let found: Vec<_> = names_in(&bytes).map(|name| (name.id, name.leads_on)).collect();
        assert_eq!(found, [(&*a, false), (&*b, true), (&*c, true), (&*d, true)]);
    }
}
