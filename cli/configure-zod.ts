import * as z from "zod";

// Compiling a schema's parser takes longer than the few parses of one command.
z.config({ jitless: true });
