//! The guest's executable: where its code is, and what it is called.

use std::collections::HashMap;
use std::error::Error;
use std::ops::Range;
use std::path::PathBuf;

use addr2line::Loader;
use object::{Architecture, Object, ObjectSegment, ObjectSymbol};

use crate::spans::Mark;

pub struct Program {
    path: PathBuf,
    /// An address at run time, less the same address in the file.
    bias: u64,
    /// The executable's own code at run time, without its shared libraries.
    pub code: Range<u64>,
    pub is_powerpc: bool,
    /// The marker functions, by their address at run time.
    pub marks: HashMap<u64, Mark>,
}

/// A function, perhaps inlined, and a place in it.
pub struct Frame {
    pub function: String,
    pub line: String,
}

impl Program {
    /// Reads an executable whose code was loaded at `start`, or else where it was linked.
    pub fn read(path: PathBuf, start: Option<u64>) -> Result<Self, Box<dyn Error>> {
        let bytes = std::fs::read(&path)?;
        let file = object::File::parse(&*bytes)?;
        let code = file
            .segments()
            .filter(|segment| segment.permissions().executable())
            .map(|segment| segment.address()..segment.address() + segment.size())
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
            .ok_or("it has no code")?;
        let bias = start.map_or(0, |start| start - code.start);
        let marks = file.symbols().filter_map(|symbol| {
            let mark = Mark::named(symbol.name().ok()?)?;
            // Bit 0 of a function's address only says that it is Thumb code.
            Some(((symbol.address() & !1) + bias, mark))
        });
        Ok(Self {
            path,
            bias,
            code: code.start + bias..code.end + bias,
            is_powerpc: file.architecture() == Architecture::PowerPc,
            marks: marks.collect(),
        })
    }

    /// Returns a function that gives the frames at an address: at least one, innermost first.
    pub fn symbolizer(&self) -> impl Fn(u64) -> Vec<Frame> {
        let loader = Loader::new(&self.path).expect("the executable was readable at the start");
        let unplaced = |function: &str| Frame {
            function: addr2line::demangle_auto(function.into(), None).into_owned(),
            line: "?".into(),
        };
        move |address| {
            if !self.code.contains(&address) {
                return vec![unplaced("(shared libraries)")];
            }
            let address = address - self.bias;
            let mut frames = inlined_frames(&loader, address).unwrap_or_default();
            if frames.is_empty() {
                frames.push(unplaced(loader.find_symbol(address).unwrap_or("?")));
            }
            frames
        }
    }
}

fn inlined_frames(loader: &Loader, address: u64) -> Option<Vec<Frame>> {
    let mut found = loader.find_frames(address).ok()?;
    let mut frames = Vec::new();
    while let Some(frame) = found.next().ok()? {
        let place = frame.location.map(|at| (at.file, at.line));
        let (file, line) = place.unwrap_or_default();
        frames.push(Frame {
            function: frame.function?.demangle().ok()?.into_owned(),
            line: format!("{}:{}", file.unwrap_or("?"), line.unwrap_or(0)),
        });
    }
    Some(frames)
}
