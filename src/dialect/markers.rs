//! A dialect's markers, in a trie that tells a match from a mismatch from a possible beginning.

use super::table::{Family, Part, Role};
use crate::scan::{Ahead, More};

#[derive(Debug, Clone)]
pub(crate) struct Marker {
    pub text: String,
    pub role: Role,
    /// False for a misspelling.
    pub is_exact: bool,
    /// The family that the marker comes from.
    pub family: &'static Family,
}

impl Marker {
    pub fn len(&self) -> usize {
        self.text.len()
    }

    /// Whether the marker could be ordinary XML.
    pub fn is_plain(&self) -> bool {
        !self.text.contains(['|', '｜', ':', '[']) && !self.text.contains("DSML")
    }

    /// Whether the marker is only the start of a tag, which goes on with attributes.
    pub fn has_attributes(&self) -> bool {
        !self.text.ends_with(['>', ']', ':'])
    }
}

/// The start of a marker, too unusual to be prose.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Fragment<'a> {
    pub len: usize,
    /// The shortest marker that begins this way.
    pub of: &'a Marker,
}

impl Fragment<'_> {
    /// Whether this start of `text` is an opener of calls that lacks only its last bytes.
    pub fn is_nearly_an_opener(&self, text: &str) -> bool {
        let goes_on = text[self.len..].starts_with(['_', '>', ']', '|']);
        matches!(self.of.role, Role::CallOpen | Role::SectionOpen)
            && !self.of.has_attributes()
            && self.of.text[self.len..].trim_start_matches(['|', '｜']).len() == 1
            && !goes_on
    }
}

#[derive(Debug, Default)]
struct Node {
    edges: Vec<(u8, usize)>,
    marker: Option<usize>,
    /// The shortest exact marker that passes through this node.
    shortest: Option<usize>,
}

#[derive(Debug)]
pub(crate) struct Markers {
    all: Vec<Marker>,
    nodes: Vec<Node>,
    /// The bytes that a marker can begin with.
    leads: [u8; 2],
    /// By the hash of four bytes, whether a marker may begin so. This rules out most tags of a document at once.
    may_start: [bool; 256],
}

fn hash(start: [u8; 4]) -> usize {
    (u32::from_le_bytes(start).wrapping_mul(0x9e37_79b9) >> 24) as usize
}

impl Markers {
    pub(super) fn of(families: &[&'static Family]) -> Self {
        let mut markers =
            Self { all: Vec::new(), nodes: vec![Node::default()], leads: [b'<'; 2], may_start: [false; 256] };
        let exact: Vec<_> = families.iter().flat_map(|family| exact_markers(family)).collect();
        let misspelt: Vec<_> = exact.iter().flat_map(misspellings).collect();
        for marker in exact.into_iter().chain(misspelt) {
            markers.insert(marker);
        }
        markers
    }

    fn insert(&mut self, marker: Marker) {
        if marker.text.starts_with('[') {
            self.leads[1] = b'[';
        }
        if let Some(&start) = marker.text.as_bytes().first_chunk() {
            self.may_start[hash(start)] = true;
        }
        let (index, mut node) = (self.all.len(), 0);
        let mut path = Vec::new();
        for byte in marker.text.bytes() {
            node = self.follow(node, byte).unwrap_or_else(|| {
                let new = self.nodes.len();
                self.nodes.push(Node::default());
                self.nodes[node].edges.push((byte, new));
                new
            });
            path.push(node);
        }
        if self.nodes[node].marker.is_some() {
            return;
        }
        self.nodes[node].marker = Some(index);
        for node in path.into_iter().filter(|_| marker.is_exact) {
            if self.nodes[node].shortest.is_none_or(|other| self.all[other].len() > marker.len()) {
                self.nodes[node].shortest = Some(index);
            }
        }
        self.all.push(marker);
    }

    fn follow(&self, node: usize, byte: u8) -> Option<usize> {
        self.nodes[node].edges.iter().find(|edge| edge.0 == byte).map(|edge| edge.1)
    }

    pub fn exact(&self) -> impl Iterator<Item = &Marker> {
        self.all.iter().filter(|marker| marker.is_exact)
    }

    /// The texts of all markers, misspelt ones too.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|marker| marker.text.as_str())
    }

    pub fn leads(&self) -> [u8; 2] {
        self.leads
    }

    /// The first place from `at` on where a marker could begin.
    pub fn next_lead(&self, text: &str, at: usize) -> Option<usize> {
        memchr::memchr2(self.leads[0], self.leads[1], &text.as_bytes()[at..]).map(|found| at + found)
    }

    /// The longest marker that stands at `at`.
    #[inline]
    pub fn at(&self, ahead: Ahead, at: usize) -> Result<Option<&Marker>, More> {
        match ahead.text.as_bytes()[at..].first_chunk() {
            Some(&start) if !self.may_start[hash(start)] => Ok(None),
            _ => self.walk(ahead, at),
        }
    }

    #[inline(never)]
    fn walk(&self, ahead: Ahead, at: usize) -> Result<Option<&Marker>, More> {
        let (mut node, mut longest) = (0, None);
        for &byte in &ahead.text.as_bytes()[at..] {
            let Some(next) = self.follow(node, byte) else { return Ok(longest) };
            node = next;
            longest = self.nodes[node].marker.map(|index| &self.all[index]).or(longest);
        }
        if self.nodes[node].edges.is_empty() { Ok(longest) } else { ahead.at_end(longest) }
    }

    /// Every marker in a finished text, with its place.
    pub fn find_all<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (usize, &'a Marker)> {
        let [first, second] = self.leads;
        memchr::memchr2_iter(first, second, text.as_bytes())
            .filter_map(move |at| Some((at, self.at(Ahead::whole(text), at).ok()??)))
    }

    /// The fragment that `text` begins with, where [`Self::at`] has found no marker.
    pub fn fragment(&self, text: &str) -> Option<Fragment<'_>> {
        let (mut node, mut fragment) = (0, None);
        for (at, byte) in text.bytes().enumerate() {
            let Some(next) = self.follow(node, byte) else { break };
            let Some(shortest) = self.nodes[next].shortest else { break };
            node = next;
            // A `<` that happens to continue this marker more likely begins the next one.
            if text.is_char_boundary(at + 1) && (byte != b'<' || at + 1 == text.len()) {
                fragment = Some(Fragment { len: at + 1, of: &self.all[shortest] });
            }
        }
        fragment.filter(|fragment| {
            fragment.len >= if text[..fragment.len].contains(['|', '｜']) { 3 } else { 5 }
        })
    }
}

fn exact_markers(family: &'static Family) -> Vec<Marker> {
    let mut found = Vec::new();
    for &(opener, closer) in family.reasoning {
        found.extend([(Role::ReasoningOpen, opener), (Role::ReasoningClose, closer)]);
    }
    for form in family.forms {
        if let Some((opener, closer)) = form.section {
            found.extend([(Role::SectionOpen, opener), (Role::SectionClose, closer)]);
        }
        collect_marks(form.call, &mut found);
    }
    found.extend(family.ends.iter().map(|&text| (Role::End, text)));
    found.extend(family.extra);
    found
        .into_iter()
        .filter(|(_, text)| text.starts_with(['<', '[']))
        .map(|(role, text)| Marker { text: text.to_owned(), role, is_exact: true, family })
        .collect()
}

fn collect_marks(parts: &[Part], found: &mut Vec<(Role, &'static str)>) {
    for part in parts {
        match *part {
            Part::Mark(role, text) => found.push((role, text)),
            Part::Parameters(tags) => {
                collect_marks(tags.before_key, found);
                collect_marks(tags.after_key, found);
                found.push((Role::ValueClose, tags.closer));
            }
            _ => {}
        }
    }
}

fn misspellings(marker: &Marker) -> Vec<Marker> {
    let mut spellings = vec![marker.text.clone()];
    for (right, wrong) in marker.family.misspellings {
        let affected = spellings.iter().filter(|text| text.contains(right));
        let respelt: Vec<_> =
            affected.flat_map(|text| wrong.iter().map(|wrong| text.replace(right, wrong))).collect();
        spellings.extend(respelt);
    }
    spellings.into_iter().skip(1).map(|text| Marker { text, is_exact: false, ..marker.clone() }).collect()
}
