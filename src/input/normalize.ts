/** No language stacks more than a few. The last two are half-width signs that NFKC turns into marks. */
const LONG_RUN_OF_MARKS = /((?:\p{M}|\uff9e|\uff9f){64})/u;

/** `String.normalize` takes time with the square of a run of accents, so a long run is normalized in parts. */
export function normalized(text: string, form: "NFC" | "NFKC" = "NFC"): string {
  return text
    .split(LONG_RUN_OF_MARKS)
    .map((part) => part.normalize(form))
    .join("");
}
