//! Writes that nothing overwrites: two ConfigMaps in one apply, read back from another replica of the API.

use serde_json::json;

use super::{Desk, PACE};
use crate::chaos::history::Fact;

pub fn note_names(number: u32) -> [String; 2] {
    ["first", "second"].map(|half| format!("note-{number}-{half}"))
}

/// A note that is not acknowledged is not sent again, so that Tender must finish or drop it alone.
pub(super) fn write(desk: &Desk) -> Option<()> {
    let mut number = 0;
    while !desk.is_ending() {
        desk.insist(|| {
            number += 1;
            let note = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
            desk.api.apply(&note_names(number).map(note))
        })?;
        desk.history.record(Fact::Noted(number));
        desk.api.switch();
        let [_, name] = note_names(number);
        if desk.insist(|| desk.api.resources(&format!("configmap?name={name}")))?.is_empty() {
            desk.history.record(Fact::NoteUnseen(number));
        }
        std::thread::sleep(2 * PACE);
        desk.finished();
    }
    Some(())
}
