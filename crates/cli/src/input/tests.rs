//! From text and options to items, with the text arriving in pieces of every small size.

use std::io::{self, Read};
use std::sync::Mutex;

use anyhow::Result;
use clap::Parser;

use super::reading::Reading;
use super::{Batch, InOrder, Selection, Turn};

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    selection: Selection,
}

fn parse(options: &str) -> Result<Selection> {
    let words = ["rustbloom"].into_iter().chain(options.split_whitespace());
    let Options { selection } = Options::try_parse_from(words)?;
    selection.check("--").map(|()| selection)
}

/// A pipe that delivers at most `piece_len` bytes to each read.
struct Pipe<'a> {
    text: &'a [u8],
    piece_len: usize,
}

impl Read for Pipe<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(self.piece_len);
        self.text.read(&mut buffer[..len])
    }
}

#[derive(Debug, PartialEq)]
struct Outcome {
    items: Vec<String>,
    warnings: Vec<String>,
}

fn read(options: &str, text: &str, piece_len: usize) -> Result<Outcome> {
    let selection = &parse(options)?;
    let items = Mutex::new(Vec::new());
    let job = |batch: &Batch<'_>, turn: &mut Turn<'_>| {
        turn.in_order(&items, |items| {
            items.extend(batch.items.iter().map(|it| String::from_utf8_lossy(it).into_owned()));
            Ok(())
        })
    };
    let reading = Reading { name: "text", selection, advisor: None, stop: None.into(), job: &job };
    let (_, faults) = reading.run(Box::new(Pipe { text: text.as_bytes(), piece_len }), 1)?;
    Ok(Outcome { items: items.into_inner()?, warnings: faults.complaints(selection).collect() })
}

#[track_caller]
fn assert_items(options: &str, text: &str, expected: &[&str]) {
    let whole_and_unended = [text, text.trim_end_matches('\n')];
    for text in ["\n", "\r\n", "\r"]
        .map(|end| whole_and_unended.map(|it| it.replace('\n', end)))
        .as_flattened()
    {
        for piece_len in 1..=text.len() {
            let outcome = read(options, text, piece_len).unwrap();
            assert_eq!(outcome.items, expected, "{text:?} in pieces of {piece_len}");
            assert_eq!(outcome.warnings, [""; 0], "{text:?} in pieces of {piece_len}");
        }
    }
}

#[track_caller]
fn assert_refused(options: &str, text: &str, cause: &str) {
    let message = format!("{:#}", read(options, text, usize::MAX).unwrap_err());
    assert!(message.contains(cause), "{message}");
}

#[test]
fn a_line_is_an_item_unless_it_is_empty() {
    let long = "x".repeat(70);
    assert_items("", &format!("a\n\n \t\n b \n{long}\nc\n"), &["a", " b ", &long, "c"]);
    for options in ["--whole-lines", "--whole-lines --lowercase", "--whole-lines --comment #"] {
        assert_items(options, "a\n \n\n", &["a", " "]);
    }
    assert_items("--whole-lines --trim", "a\n \n", &["a"]);
    assert_items("--trim --lowercase", &format!(" A\n\n{long} \nÉ\n"), &["a", &long, "é"]);
}

#[test]
fn fields_are_split_at_blanks_or_at_the_delimiter() {
    assert_items("--field 2", "a b\n  c \t d e\n", &["b", "d"]);
    assert_items("--field 3 --delimiter :", "a::b c\n\"d:e:f\"\n", &["b c", "f\""]);
    assert_items("--field 2 --delimiter tab", "a b\tc\n", &["c"]);
}

#[test]
fn a_comment_starts_a_line_or_follows_a_blank() {
    assert_items("--comment #", "# a\n  # b\nc # d\ne/#f\n", &["c", "e/#f"]);
    assert_items("--comment # --column b", "# x\na,b\n1,2 # y\n3,\"4 # 5\" # z\n", &["2", "4 # 5"]);
}

#[test]
fn a_column_is_found_by_name_under_a_title_with_any_delimiter() {
    for delimiter in [",", ";", "\t"] {
        let text = "Report\n\nid, URL \n1,a\n,\n2,b\n".replace(',', delimiter);
        assert_items("--column url", &text, &["a", "b"]);
    }
}

#[test]
fn a_blank_belongs_to_the_delimiter_if_it_does_in_the_header() {
    assert_items("--column b", "a, b\n1, x\n2,y\n3,  z\n4, \" q\"\n", &["x", "y", " z", " q"]);
    assert_items("--column b", "a,b\n1, x\n", &[" x"]);
}

#[test]
fn a_column_is_found_by_number() {
    assert_items("--column 2", "a;b\nc;d\n", &["b", "d"]);
    assert_items("--column 2 --header", "a;b\nc;d\n", &["d"]);
}

#[test]
fn quoted_cells_keep_delimiters_quotes_and_line_ends() {
    let text = "a,b\n1,\"x,y\"\n2,\"say \"\"z\"\"\"\n\"3\n4\",\"p\nq\"\n5,6\"\n";
    assert_items("--column b", text, &["x,y", "say \"z\"", "p\nq", "6\""]);
}

#[test]
fn faulty_records_are_counted_and_the_first_line_is_named() {
    let text = "a,b\n\"1\n2\",x\n3\n4,y,z\n5,\n";
    assert_refused("--column b", text, "line 5: it has more cells");
    let outcome = read("--column b --skip-invalid", text, usize::MAX).unwrap();
    assert_eq!(outcome.items, ["x"]);
    let [lacking, invalid] = &outcome.warnings[..] else { panic!("{outcome:?}") };
    assert!(lacking.starts_with("2 records, the first on line 4, have no item"), "{lacking}");
    assert!(invalid.starts_with("1 record, on line 5, has a fault"), "{invalid}");
}

#[test]
fn a_header_may_be_a_comment() {
    let log = "#Version: 1\n#Fields: a b\n1 2\n#Date: x\n#Fields: a b\n3 4\n";
    assert_items(
        "--column b --delimiter tab",
        &log.replace("a b", "a\tb").replace("1 2", "1\t2").replace("3 4", "3\t4"),
        &["2", "4"],
    );
    assert_items("--column b", "# a feed\n# a,b\n1,2\n# the end\n", &["2"]);
    assert_items("--column b", "#a,b\n#fff,2\n", &["2"]);
}

#[test]
fn files_that_were_joined_give_their_items() {
    assert_items("", "a\n\u{feff}b\n\u{feff}\n", &["a", "b"]);
    assert_items("--field 1", "a\n\u{feff}b\n", &["a", "b"]);
    assert_items("--column a", "a,b\n1,2\na,b\n3,4\n\u{feff}a,b\n5,6\n", &["1", "3", "5"]);
    assert_items("--column word", "word\nword\n\u{feff}word\nz\n", &["word", "z"]);
}

#[test]
fn ambiguous_or_broken_text_is_refused_with_its_cause() {
    assert_refused("--column c", "a,b\n1,2\n", "its columns are \"a\", \"b\"");
    assert_refused("--column 2 --header", "Who,,What\nid,name,sum\n1,a,2\n", "groups of columns");
    assert_refused("--column a", "a,a\n1,2\n", "several columns");
    assert_refused("--column 1", "a,b;c\nd,e;f\n", "give --delimiter");
    assert_refused("--column b", "a,b\n1,\"x\n2,y\n", "line 2: a quote is not closed");
    assert_refused("--json-field a", "{\"a\":1}\n\ntext\n", "line 3: it is not a JSON object");
    assert_refused("", "a\0b\0\n\0", "UTF-16");
}

#[test]
fn options_that_make_no_sense_are_refused() {
    for options in [
        "--column 0",
        "--field 0",
        "--field 1 --column 1",
        "--header",
        "--delimiter ,",
        "--field 1 --quoting none",
        "--column 1 --delimiter \"",
        "--encoding klingon",
        "--field 1 --delimiter ab",
        "--field 1 --delimiter é",
    ] {
        assert!(parse(options).is_err(), "{options}");
    }
}

#[test]
fn cr_ends_are_found_among_more_line_feeds_in_cells() {
    let text = "id,address\ra,\"1\nTown\nUK\"\rb,\"2\nTown\nUK\"";
    assert_eq!(read("--column id", text, usize::MAX).unwrap().items, ["a", "b"]);
}
