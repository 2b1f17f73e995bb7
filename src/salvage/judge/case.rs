//! One reading before the judge, with all that a rule may ask about it.

use std::cell::OnceCell;

use crate::dialect::Syntax;
use crate::gate::{self, Ruling};
use crate::issue::Repairs;
use crate::json::Json;
use crate::salvage::Setting;
use crate::salvage::budget::Budget;
use crate::salvage::fit::{Fitter, fit_sound};
use crate::salvage::read::{Reading, Value};
use crate::{Code, Issue, ToolCall};

/// A call that has passed the gate.
pub(super) struct Passed {
    pub call: ToolCall,
    /// Its arguments, if they needed a rescue.
    pub rescued: Option<Json>,
}

pub(super) struct Case<'a> {
    pub text: &'a str,
    pub reading: &'a Reading<'a>,
    pub setting: Setting<'a>,
    pub budget: Budget<'a>,
    /// Whether the call's true end may lie beyond the reading's.
    pub goes_on: bool,
    /// Whether it is an item of a list whose end is missing.
    pub is_in_open_list: bool,
    /// The calls after it in the same wrapper.
    pub later_items: &'a [Reading<'a>],
    /// The gate's answer, which is costly, and which most readings never come to.
    pub gate: OnceCell<Result<Passed, Vec<Issue>>>,
}

impl<'a> Case<'a> {
    pub fn new(text: &'a str, reading: &'a Reading<'a>, setting: Setting<'a>, budget: Budget<'a>) -> Self {
        Self {
            text,
            reading,
            setting,
            budget,
            goes_on: false,
            is_in_open_list: false,
            later_items: &[],
            gate: OnceCell::new(),
        }
    }

    pub fn syntax(&self) -> &'static Syntax {
        self.setting.syntax
    }

    /// Each value, with its text as written.
    pub fn values(&self) -> impl Iterator<Item = (&'a Value, &'a str)> {
        self.reading.values.iter().map(|value| (value, &self.text[value.span.clone()]))
    }

    /// The keys that the tool declares, and the call lacks.
    pub fn absent_keys(&self) -> impl Iterator<Item = &'a str> {
        let declared: Vec<_> = self.reading.tool.map_or(Vec::new(), |tool| tool.shape().keys().collect());
        declared.into_iter().filter(|key| self.reading.arguments.iter().all(|(present, _)| present != key))
    }

    pub fn tool_takes_keys(&self) -> bool {
        self.reading.tool.is_some_and(|tool| tool.shape().takes_keys())
    }

    /// The call, if it passes the gate: its name, the policy and its schema.
    pub fn passed(&self) -> Result<&Passed, &Vec<Issue>> {
        self.gate.get_or_init(|| self.pass_gate()).as_ref()
    }

    fn pass_gate(&self) -> Result<Passed, Vec<Issue>> {
        let gate = self.setting.gate;
        let name = self.reading.name.clone().ok_or_else(|| vec![Code::MissingName.into()])?;
        let call = ToolCall { name, id: self.reading.id.clone(), ..ToolCall::default() };
        let arguments = Json::Object(self.reading.arguments.clone());
        if self.reading.repairs.is_empty() {
            let call = match gate.pass(ToolCall { arguments_json: arguments.to_text(), ..call.clone() }) {
                Ruling::Deliver(call) => call,
                Ruling::Fit(call) => fit_sound(call, "", gate),
                Ruling::Reject(problem) => return Err(vec![problem]),
                Ruling::Salvage => return self.rescue(call, arguments),
            };
            // Of several readings, only one that fits the schema can be trusted.
            if self.reading.is_contested && !call.problems.is_empty() {
                return Err(call.problems);
            }
            return Ok(Passed { call, rescued: None });
        }
        self.rescue(call, arguments)
    }

    /// A call that needed a repair must fit its schema.
    fn rescue(&self, call: ToolCall, arguments: Json) -> Result<Passed, Vec<Issue>> {
        let gate = self.setting.gate;
        let tool = gate.resolve(&call.name).map_err(|problem| vec![problem])?;
        if !gate.may_repair(tool) {
            return Err(vec![Issue::new(
                Code::RescueDisabled,
                "The call is malformed, and may not be repaired.",
            )]);
        }
        let mut repairs = Repairs::clone(&self.reading.repairs);
        let arguments = Fitter { gate, tool }.fit(arguments, &mut repairs)?;
        if let Some(problem) = gate::keys::unknown_key(&arguments, &tool.shape(), "") {
            return Err(vec![problem]);
        }
        let call = ToolCall {
            name: tool.name.clone(),
            arguments_json: arguments.to_text(),
            repairs: repairs.0,
            ..call
        };
        Ok(Passed { call, rescued: Some(arguments) })
    }
}
