//! Turns a state machine into rules. GBNF has no negation, so "any text but this" must be spelt out so.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;

use super::expr::{Expr, Rules, seq};

pub(super) trait Automaton {
    type State: Clone + Eq + Hash;

    /// The characters that may lead elsewhere than all others do.
    fn alphabet(&self) -> BTreeSet<char>;

    /// The next state, or `None` to refuse the character.
    fn step(&self, state: &Self::State, character: char) -> Option<Self::State>;

    fn accepts(&self, state: &Self::State) -> bool;

    /// The texts that lead from `start` to an accepting state. Every state must be able to reach one.
    fn write(&self, start: Self::State, label: &'static str, rules: &mut Rules) -> Expr {
        let alphabet = self.alphabet();
        let stranger = ('\u{e000}'..=char::MAX).find(|other| !alphabet.contains(other)).unwrap_or_default();
        let first = rules.reserve(label);
        let (mut ids, mut pending) = (HashMap::from([(start.clone(), first)]), vec![(start, first)]);
        while let Some((state, id)) = pending.pop() {
            let mut follow = |character| {
                let next = self.step(&state, character)?;
                Some(*ids.entry(next).or_insert_with_key(|next| {
                    pending.push((next.clone(), rules.reserve(label)));
                    rules.len() - 1
                }))
            };
            let usual = follow(stranger);
            let mut exceptions = BTreeMap::<_, String>::new();
            for &character in &alphabet {
                let next = follow(character);
                if next != usual {
                    exceptions.entry(next).or_default().push(character);
                }
            }
            // NUL gives the class a member, and no engine can match it anyway.
            let unusual: String =
                exceptions.values().flat_map(|listed| listed.chars()).chain(['\0']).collect();
            let listed = exceptions.iter().map(|(next, listed)| (*next, Expr::one_of(listed)));
            let (mut stay, mut leave) = (Expr::NEVER, vec![Expr::EMPTY.when(self.accepts(&state))]);
            for (next, class) in listed.chain([(usual, Expr::none_of(&unusual))]) {
                match next {
                    Some(next) if next == id => stay = class,
                    Some(next) => leave.push(seq![class, Expr::Rule(next)]),
                    None => {}
                }
            }
            rules.fill(id, seq![stay.any_number(), Expr::choice(leave)]);
        }
        Expr::Rule(first)
    }
}
