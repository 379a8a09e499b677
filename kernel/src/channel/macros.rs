//! `select!`.

/// Waits until one of several channel operations can proceed, and runs its arm. If
/// several can, each is as likely. The syntax is `crossbeam-channel`'s, plus conditions:
///
/// | Arm | Runs |
/// |---|---|
/// | `recv(rx) -> result => ..` | with what `rx.recv()` would give |
/// | `send(tx, value) -> result => ..` | with what `tx.send(value)` would give |
/// | `recv(rx) -> result, if condition => ..` | the same, but never while `condition` is false |
/// | `default => ..` | if no case is ready |
/// | `default(timeout) => ..` | if none is within `timeout` |
///
/// Channels and conditions are evaluated once, in order. A `value` is evaluated only
/// if its case is chosen, so the other arms can still use it. By then the receiver is
/// committed and waits for it, whatever its timeout: make a slow value beforehand.
///
/// ```
/// # use gokern::prelude::*;
/// let (tx, rx) = chan::<u32>(1);
/// let what = select! {
///     recv(rx) -> _ => "received",
///     send(tx, 1) -> _, if rx.is_empty() => "sent",
///     default(Duration::from_secs(1)) => "timed out",
/// };
/// assert_eq!(what, "sent");
/// ```
#[macro_export]
macro_rules! select {
    ($($arms:tt)*) => { $crate::select_arms!([] [] $($arms)*) };
}

/// Reads one arm at a time into `[cases] [default]`. Each step's `case` is a new
/// name, by hygiene.
#[doc(hidden)]
#[macro_export]
macro_rules! select_arms {
    ($cases:tt $default:tt , $($rest:tt)*) => { $crate::select_arms!($cases $default $($rest)*) };

    ($cases:tt $default:tt $kind:ident ($($operands:tt)*) -> $result:pat $(, if $on:expr)? => $body:block $($rest:tt)*) => {
        $crate::select_arms!(@add $cases $default $kind ($($operands)*) ($result) ($($on)?) $body $($rest)*)
    };
    ($cases:tt $default:tt $kind:ident ($($operands:tt)*) -> $result:pat $(, if $on:expr)? => $body:expr $(, $($rest:tt)*)?) => {
        $crate::select_arms!(@add $cases $default $kind ($($operands)*) ($result) ($($on)?) { $body } $($($rest)*)?)
    };
    ($cases:tt $default:tt $kind:ident ($($operands:tt)*) -> $result:pat if $($rest:tt)*) => {
        $crate::select_arms!($cases $default $kind ($($operands)*) -> $result, if $($rest)*)
    };
    (@add [$($cases:tt)*] $default:tt recv ($end:expr $(,)?) $result:tt $on:tt $body:block $($rest:tt)*) => {
        $crate::select_arms!([$($cases)* (case Receiver ($end) $on $result () $body)] $default $($rest)*)
    };
    (@add [$($cases:tt)*] $default:tt send ($end:expr, $value:expr $(,)?) $result:tt $on:tt $body:block $($rest:tt)*) => {
        $crate::select_arms!([$($cases)* (case Sender ($end) $on $result ($value) $body)] $default $($rest)*)
    };

    ($cases:tt [] default $(($($timeout:expr)?))? => $body:block $($rest:tt)*) => {
        $crate::select_arms!($cases [($($($timeout)?)?) $body] $($rest)*)
    };
    ($cases:tt [] default $(($($timeout:expr)?))? => $body:expr $(, $($rest:tt)*)?) => {
        $crate::select_arms!($cases [($($($timeout)?)?) { $body }] $($($rest)*)?)
    };

    (
        [$(($case:ident $type:ident ($end:expr) ($($on:expr)?) ($result:pat) ($($value:expr)?) $body:block))*]
        [$(($($timeout:expr)?) $default:block)?]
    ) => {{
        $(
            let end: &$crate::$type<_> = &$end;
            let mut $case = (end.case(), $crate::select_arms!(@condition $($on)?));
        )*
        $crate::channel::expansion::select_among(
            [$($case.0.listed($case.1)),*],
            $crate::select_arms!(@patience $(($($timeout)?))?),
        );
        $(
            if let ::core::option::Option::Some(chosen) = $case.0.chosen() {
                let $result = chosen $(.send($value))?;
                $body
            } else
        )*
        { $crate::select_arms!(@otherwise $($default)?) }
    }};

    (@condition) => { true };
    (@condition $on:expr) => { $on };
    (@patience) => { $crate::channel::expansion::Patience::Endless };
    (@patience ()) => { $crate::channel::expansion::Patience::None };
    (@patience ($timeout:expr)) => {
        $crate::channel::expansion::Patience::Until($crate::time::Instant::now() + $timeout)
    };
    (@otherwise) => { ::core::unreachable!() };
    (@otherwise $default:block) => { $default };

    ($($unknown:tt)*) => {
        ::core::compile_error!(
            "expected `recv(rx) -> result => ..`, `send(tx, value) -> result => ..` or one `default => ..`"
        )
    };
}
