//! Function names as reports show them.

/// `name` without each `::<..>`, which can run to thousands of characters.
pub fn without_type_arguments(name: &str) -> String {
    let (mut short, mut rest) = (String::new(), name);
    while let Some((before, arguments)) = rest.split_once("::<") {
        short.push_str(before);
        let mut depth = 1;
        let closes = |&(at, bracket): &(usize, &str)| {
            let is_arrow = arguments[..at].ends_with('-');
            depth += if bracket == "<" { 1 } else { -i32::from(!is_arrow) };
            depth == 0
        };
        rest = arguments
            .match_indices(['<', '>'])
            .find(closes)
            .map_or("", |(at, _)| &arguments[at + 1..]);
    }
    short + rest
}

#[test]
fn type_arguments_of_functions_are_dropped_and_those_of_types_kept() {
    let name = "<a::B<u8>>::run::<fn(Vec<u8>) -> u8, c::<()>>::{closure#0}";
    assert_eq!(without_type_arguments(name), "<a::B<u8>>::run::{closure#0}");
}
