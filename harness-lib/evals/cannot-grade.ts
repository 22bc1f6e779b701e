/** A grader cannot look at what it should, such as a file that is missing. It then fails. */
export class CannotGrade extends Error {}
