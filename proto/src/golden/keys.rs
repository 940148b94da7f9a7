//! What a holder of the keys says.

use super::{pin, pin_json};
use crate::{keys::Holder, subjects};

#[test]
fn the_message_and_its_subject_are_pinned() {
    let known = ["old".into(), "new".into()].into();
    pin("key-holder", Holder { name: "api".into(), known, seals_with: "old".into(), blob_grace: None });
    pin_json("key-holder-subject", subjects::key_holder("a.b"));
}
