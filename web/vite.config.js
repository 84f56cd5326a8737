export default {
  // Relative, so that it also works under a proxy's prefix.
  base: "./",
  build: {
    outDir: "../dist/web",
    emptyOutDir: true,
    // The content security policy allows nothing inline.
    assetsInlineLimit: 0,
    modulePreload: { polyfill: false },
    // Libraries mark files "use client", which means nothing without server rendering.
    rolldownOptions: { onwarn: (warning, warn) => warning.code === "MODULE_LEVEL_DIRECTIVE" || warn(warning) },
  },
};
