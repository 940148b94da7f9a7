//! A terminal's output as HTML. Colours and weights become classes, and every other escape is dropped.

use maud::{Markup, PreEscaped, html};

const ESCAPE: char = '\x1b';
const LONGEST_PARAMETERS: usize = 64;

/// Takes its bytes in pieces that may end anywhere.
#[derive(Default)]
pub struct Painter {
    /// The start of a character.
    unfinished: Vec<u8>,
    place: Place,
    style: Style,
}

#[derive(Default)]
enum Place {
    #[default]
    Text,
    AfterReturn,
    Escape,
    Parameters(String),
    /// A title, a link or the like.
    Command,
}

/// Backgrounds and concealment are left out, since they could hide text.
#[derive(Clone, Copy, Default, PartialEq)]
struct Style {
    colour: Option<u32>,
    bold: bool,
    faint: bool,
    underlined: bool,
}

impl Painter {
    pub fn paint(&mut self, bytes: &[u8]) -> Markup {
        let mut bytes = [&std::mem::take(&mut self.unfinished), bytes].concat();
        let cut = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        self.unfinished = bytes.split_off(bytes.len() - cut);
        let mut runs: Vec<(Style, String)> = Vec::new();
        for letter in String::from_utf8_lossy(&bytes).chars() {
            match (self.take(letter), runs.last_mut()) {
                (Some(shown), Some((style, text))) if *style == self.style => text.push(shown),
                (Some(shown), _) => runs.push((self.style, shown.into())),
                (None, _) => {}
            }
        }
        html! {
            @for (style, text) in runs {
                @if style == Style::default() { (text) } @else { span class=(style.classes()) { (text) } }
            }
        }
    }

    /// A line's end ends any escape, so one that is never closed hides no more than a line.
    fn take(&mut self, letter: char) -> Option<char> {
        let (place, shown) = match (std::mem::take(&mut self.place), letter) {
            (Place::AfterReturn, '\n') => (Place::Text, None),
            (Place::AfterReturn, '\r') => (Place::AfterReturn, None),
            (_, '\n') => (Place::Text, Some('\n')),
            (_, '\r') => (Place::AfterReturn, Some('\n')),
            (_, ESCAPE) => (Place::Escape, None),
            (Place::Escape, '[') => (Place::Parameters(String::new()), None),
            (Place::Escape, ']' | 'P' | 'X' | '^' | '_') => (Place::Command, None),
            (Place::Escape, ' '..='/') => (Place::Escape, None),
            (Place::Escape, _) | (Place::Command, '\x07') => (Place::Text, None),
            (Place::Command, _) => (Place::Command, None),
            (Place::Parameters(mut text), ' '..='?') => {
                text.extend((text.len() < LONGEST_PARAMETERS).then_some(letter));
                (Place::Parameters(text), None)
            }
            (Place::Parameters(text), end) => {
                if end == 'm' {
                    self.style.apply(&text);
                }
                (Place::Text, None)
            }
            (_, letter) => (Place::Text, (letter == '\t' || !letter.is_control()).then(|| unturned(letter))),
        };
        self.place = place;
        shown
    }
}

/// A mark that turns the direction of writing can make a line read as another.
fn unturned(letter: char) -> char {
    if matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
        char::REPLACEMENT_CHARACTER
    } else {
        letter
    }
}

/// The text as it is stored, with nothing that turns it round.
pub fn in_order(text: &str) -> String {
    text.chars().map(unturned).collect()
}

impl Style {
    fn apply(&mut self, parameters: &str) {
        let mut numbers =
            parameters.split(';').map(|text| if text.is_empty() { 0 } else { text.parse().unwrap_or(u32::MAX) });
        while let Some(number) = numbers.next() {
            match number {
                0 => *self = Style::default(),
                1 => self.bold = true,
                2 => self.faint = true,
                4 | 24 => self.underlined = number == 4,
                22 => (self.bold, self.faint) = (false, false),
                30..=37 | 90..=97 => self.colour = Some(number % 10),
                38 => self.colour = nearest(&mut numbers),
                39 => self.colour = None,
                48 | 58 => _ = nearest(&mut numbers),
                _ => {}
            }
        }
    }

    fn classes(self) -> PreEscaped<String> {
        let flags = [(self.bold, "bold"), (self.faint, "faint"), (self.underlined, "underlined")];
        let flags = flags.into_iter().filter(|(is_on, _)| *is_on).map(|(_, name)| name.to_owned());
        PreEscaped(
            self.colour.map(|colour| format!("c{colour}")).into_iter().chain(flags).collect::<Vec<_>>().join(" "),
        )
    }
}

/// Which of the eight colours is most like one of 256, or one of 24 bits.
fn nearest(numbers: &mut impl Iterator<Item = u32>) -> Option<u32> {
    let parts = match (numbers.next()?, numbers.next()?) {
        (5, basic @ 0..16) => return Some(basic % 8),
        (5, cube @ 16..232) => [(cube - 16) / 36, (cube - 16) / 6 % 6, (cube - 16) % 6],
        (2, red) => [red, numbers.next()?, numbers.next()?],
        _ => return None,
    };
    let half = parts.into_iter().max()? / 2;
    Some(parts.into_iter().zip([1, 2, 4]).filter(|(part, _)| *part > half).map(|(_, bit)| bit).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paint(bytes: &[u8]) -> String {
        Painter::default().paint(bytes).0
    }

    #[test]
    fn colours_are_kept_and_all_else_is_text_or_dropped() {
        for (given, shown) in [
            ("\x1b[1;32m+ <b>\x1b[0m&", r#"<span class="c2 bold">+ &lt;b&gt;</span>&amp;"#),
            ("\x1b[38;5;196ma\x1b[38;2;0;90;200mb\x1b[m", r#"<span class="c1">a</span><span class="c4">b</span>"#),
            ("\x1b[48;5;1;8mseen\x1b[2J\x1b[?25l\x1b(B\x07\0", "seen"),
            ("\x1b]8;;http://localhost\x1b\\link\x1b]0;title\x07.", "link."),
            ("\x1b]never closed\nnext", "\nnext"),
            ("a\r\nb\rc\u{202e}d", "a\nb\nc\u{fffd}d"),
        ] {
            assert_eq!(paint(given.as_bytes()), shown);
        }
    }

    #[test]
    fn any_bytes_cut_anywhere_give_the_same_text_and_no_markup() {
        let text = |html: String| html.split('<').map(|part| part.rsplit('>').next().unwrap()).collect::<String>();
        let alphabet =
            ["\x1b", "[", "]", "3", "1", ";", "m", "<", ">", "\"", "\r", "\n", "é", "𝄞"].concat().into_bytes();
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let bytes: Vec<_> = (0..40).map(|_| *random.choice(&alphabet).unwrap()).collect();
            let mut painter = Painter::default();
            let pieces: String = bytes.chunks(random.usize(1..6)).map(|piece| painter.paint(piece).0).collect();
            assert!(pieces.split('<').skip(1).all(|tag| tag.starts_with("span class=") || tag.starts_with("/span>")));
            assert_eq!(text(pieces), text(paint(&bytes)), "seed {seed}");
        }
    }
}
