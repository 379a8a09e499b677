//! A small Lisp. Each closure points at its environment, and an environment that defines a function
//! points at that closure, so most calls leave a cycle behind for the collector.
//!
//! `gokern run interpreter -- '((lambda (x) (* x x)) 7)'` evaluates its arguments.

#![no_std]

use core::fmt;
use core::iter::Peekable;
use gokern::collections::HashMap;
use gokern::gc::{self, Gc, GcMutex, Trace};
use gokern::prelude::*;

const DEMONSTRATION: &str = "
    (define fibonacci (lambda (n) (if (< n 2) n (+ (fibonacci (- n 1)) (fibonacci (- n 2))))))
    (fibonacci 20)
    (define make-counter (lambda ()
        (define count 0)
        (define next (lambda () (set! count (+ count 1))))
        next))
    (define repeat (lambda (n f) (if (< n 1) 0 (+ (f) (repeat (- n 1) f)))))
    (define round (lambda () (repeat 500 (lambda () ((make-counter)))) 1))
    (repeat 300 round)";

type Result<T> = core::result::Result<T, String>;

#[derive(Clone, Trace)]
enum Value {
    Number(i64),
    Symbol(Gc<str>),
    List(Gc<[Value]>),
    Function(Gc<Closure>),
}

#[derive(Trace)]
struct Closure {
    parameters: Vec<String>,
    body: Vec<Value>,
    environment: Gc<Environment>,
}

#[derive(Default, Trace)]
struct Environment {
    variables: GcMutex<HashMap<String, Value>>,
    outer: Option<Gc<Environment>>,
}

impl Environment {
    /// Calls `access` on the innermost variable with this `name`.
    fn access_variable<T>(&self, name: &str, access: impl FnOnce(&mut Value) -> T) -> Result<T> {
        if let Some(value) = self.variables.lock().get_mut(name) {
            return Ok(access(value));
        }
        let outer = self.outer.as_ref().ok_or_else(|| format!("`{name}` is not defined"))?;
        outer.access_variable(name, access)
    }
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(env::args().skip(1)).join(" ");
    let source = if arguments.is_empty() { DEMONSTRATION } else { &arguments };
    let spaced = source.replace('(', " ( ").replace(')', " ) ");
    let (mut tokens, globals) = (spaced.split_whitespace().peekable(), Gc::default());
    while tokens.peek().is_some() {
        let expression = parse_expression(&mut tokens)?;
        if let Value::Number(result) = evaluate_expression(&expression, &globals)? {
            println!("{expression} = {result}");
        }
    }
    let gc::Stats { live, collections, .. } = gc::stats();
    println!("{} KiB live after {collections} collections", live >> 10);
    Ok(())
}

fn parse_expression<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Result<Value> {
    match tokens.next().ok_or("a `)` is missing")? {
        "(" => {
            let mut items = Vec::new();
            while tokens.next_if_eq(&")").is_none() {
                items.push(parse_expression(tokens)?);
            }
            Ok(Value::List(items.into()))
        }
        ")" => Err("a `)` has no `(`".into()),
        atom => Ok(atom.parse().map_or_else(|_| Value::Symbol(atom.into()), Value::Number)),
    }
}

fn evaluate_expression(expression: &Value, environment: &Gc<Environment>) -> Result<Value> {
    let evaluate = |expression| evaluate_expression(expression, environment);
    let (head, operands) = match expression {
        Value::Symbol(name) => return environment.access_variable(name, |value| value.clone()),
        Value::List(items) => items.split_first().ok_or("`()` is not an expression")?,
        Value::Number(_) | Value::Function(_) => return Ok(expression.clone()),
    };
    let keyword = if let Value::Symbol(name) = head { name } else { "" };
    match (keyword, operands) {
        ("if", [condition, then, otherwise]) => {
            evaluate(if matches!(evaluate(condition)?, Value::Number(0)) {
                otherwise
            } else {
                then
            })
        }
        ("define", [Value::Symbol(name), operand]) => {
            let value = evaluate(operand)?;
            environment.variables.lock().insert(name.to_string(), value.clone());
            Ok(value)
        }
        ("set!", [Value::Symbol(name), operand]) => {
            let value = evaluate(operand)?;
            environment.access_variable(name, |variable| variable.clone_from(&value))?;
            Ok(value)
        }
        ("lambda", [Value::List(parameters), body @ ..]) => Ok(Value::Function(Gc::new(Closure {
            parameters: parameters.iter().map(Value::to_string).collect(),
            body: body.into(),
            environment: environment.clone(),
        }))),
        ("+" | "-" | "*" | "<", [left, right]) => {
            apply_operator(keyword, evaluate(left)?, evaluate(right)?)
        }
        _ => call_function(evaluate(head)?, operands.iter().map(evaluate).collect::<Result<_>>()?),
    }
}

fn apply_operator(operator: &str, left: Value, right: Value) -> Result<Value> {
    let (&Value::Number(a), &Value::Number(b)) = (&left, &right) else {
        return Err(format!("`{operator}` needs numbers, not {left} and {right}"));
    };
    let result = match operator {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        _ => Some((a < b).into()),
    };
    result.map(Value::Number).ok_or_else(|| format!("({operator} {a} {b}) overflows"))
}

fn call_function(function: Value, arguments: Vec<Value>) -> Result<Value> {
    let Value::Function(closure) = function else {
        return Err(format!("{function} is not a function"));
    };
    if arguments.len() != closure.parameters.len() {
        return Err(format!(
            "expected {} arguments, not {}",
            closure.parameters.len(),
            arguments.len()
        ));
    }
    let variables = GcMutex::new(closure.parameters.iter().cloned().zip(arguments).collect());
    let environment = Gc::new(Environment { variables, outer: Some(closure.environment.clone()) });
    closure
        .body
        .iter()
        .try_fold(Value::Number(0), |_, step| evaluate_expression(step, &environment))
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Symbol(name) => f.write_str(name),
            Self::List(items) => {
                write!(f, "({})", Vec::from_iter(items.iter().map(Self::to_string)).join(" "))
            }
            Self::Function(_) => f.write_str("<function>"),
        }
    }
}
